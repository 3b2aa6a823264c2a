//! What the servers are asked. Each figure is in tokens a second, but for the perplexity.

use std::{thread, time::Instant};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::server::{Reply, Server};

const QUESTIONS: [&str; 4] = [
    "Explain how a refrigerator keeps food cold.",
    "Describe a walk through a harbour town at dawn.",
    "What should I consider when planting an orchard?",
    "Compare trains and aeroplanes for a long journey.",
];
/// Any prose would do.
const TEXT: &str = concat!(
    include_str!("../../docs/internals/architecture.md"),
    include_str!("../../docs/internals/placement.md")
);

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Workload {
    /// A new prompt of about 500 tokens, over the time to the first token
    Prefill,
    /// 96 tokens after a short question
    Decode,
    /// The same after about 2,000 tokens
    #[value(name = "decode-2k")]
    Decode2k,
    /// Four questions at once, 64 tokens each
    FourClients,
    /// Of about 4,000 tokens, in pieces of 1,000. llama-server cannot give it, so leave --peer out
    Perplexity,
}

impl Workload {
    pub(crate) fn run(self, server: &Server) -> Result<f64> {
        let beginning = |bytes| &TEXT[..TEXT.floor_char_boundary(bytes)];
        let decode_rate = |reply: Reply| (reply.tokens - 1.0) / (reply.last - reply.first);
        match self {
            Self::Prefill => server.chat(beginning(1600), 1).map(|reply| reply.prompt_tokens / reply.first),
            Self::Decode => server.chat(QUESTIONS[0], 96).map(decode_rate),
            Self::Decode2k => {
                server.chat(&format!("{}\n\n{}", beginning(7400), QUESTIONS[0]), 96).map(decode_rate)
            }
            Self::FourClients => {
                let began = Instant::now();
                let tokens = thread::scope(|scope| {
                    let clients = QUESTIONS.map(|question| scope.spawn(move || server.chat(question, 64)));
                    clients
                        .into_iter()
                        .map(|client| Ok(client.join().expect("a client does not panic")?.tokens))
                        .sum::<Result<f64>>()
                })?;
                Ok(tokens / began.elapsed().as_secs_f64())
            }
            Self::Perplexity => perplexity(server),
        }
    }
}

fn perplexity(server: &Server) -> Result<f64> {
    let mut logprobs = Vec::new();
    for piece in Vec::from_iter(TEXT.chars()).chunks(4000).take(4) {
        let body = json!({"prompt": String::from_iter(piece), "echo": true, "logprobs": 0, "max_tokens": 1});
        let reply: Value = server.post("completions", &body)?.json()?;
        let all = reply["choices"][0]["logprobs"]["token_logprobs"]
            .as_array()
            .context("the reply has no logprobs")?;
        // The last is of the token that was generated.
        logprobs.extend(all[..all.len() - 1].iter().filter_map(Value::as_f64));
    }
    Ok((-logprobs.iter().sum::<f64>() / logprobs.len() as f64).exp())
}
