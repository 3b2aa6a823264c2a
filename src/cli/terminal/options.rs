//! The flags of a terminal chat.

use serde::Serialize;

// What is serialised has the name of the chat route's field.
#[derive(clap::Args, Serialize)]
#[command(allow_negative_numbers = true)]
pub(in crate::cli) struct ChatOptions {
    /// Answer this and exit. Piped input goes before it. Repeat it for more turns
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    #[serde(skip)]
    pub prompt: Vec<String>,
    /// The system message
    #[arg(short, long, value_name = "TEXT")]
    #[serde(skip)]
    pub system_prompt: Option<String>,
    /// The most tokens in a reply
    #[arg(long, value_name = "N")]
    pub max_tokens: Option<usize>,
    /// 0 is greedy [default: the model's own, or 0.8]
    #[arg(long, value_name = "X")]
    pub temperature: Option<f32>,
    /// Sample from the likeliest tokens that together have this probability [default: the model's own, or 0.95]
    #[arg(long, value_name = "X")]
    pub top_p: Option<f32>,
    /// Sample from this many tokens; 0 is all [default: the model's own, or 40]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(-1..))]
    pub top_k: Option<i32>,
    /// Drop tokens below this share of the best one's probability [default: the model's own, or 0.05]
    #[arg(long, value_name = "X")]
    pub min_p: Option<f32>,
    /// Lower the logit of every token already in the reply [default: the model's own, or 0]
    #[arg(long, value_name = "X")]
    pub presence_penalty: Option<f32>,
    /// Lower a token's logit once for each time that it is in the reply [default: the model's own, or 0]
    #[arg(long, value_name = "X")]
    pub frequency_penalty: Option<f32>,
    /// Scale down the logits of the last 64 tokens [default: the model's own, or 1]
    #[arg(long, value_name = "X")]
    pub repetition_penalty: Option<f32>,
    /// Make sampling repeatable
    #[arg(long, value_name = "N")]
    pub seed: Option<i64>,
    /// End a reply before this text. May be repeated
    #[arg(long, value_name = "TEXT")]
    pub stop: Vec<String>,
}
