//! Asks a model questions that have fixed options, and reads each option's probability from its logits.
//!
//! The model is told to answer with an option's name. Small models do that far better than they answer
//! with a letter that stands for it. Logits are read wherever the names' tokens part, and nothing is sampled.

use std::{collections::BTreeMap, time::Instant};

use futures_util::future::try_join_all;

use super::core::Service;
use crate::{
    host::{
        error::Error,
        registry::{ModelChoice, Plan},
    },
    shared::job::{
        Chat, GenerateJob, Message, Output, OutputRequest, Prompt, PromptInput, Role, Scope, Token, prefix,
    },
};

/// A model that gives all options together less than this was going to answer in some other way.
const LEAST_MASS: f64 = 0.01;
/// Options that have less than this together share it evenly, which spares a job for each of their forks.
const NEGLIGIBLE: f64 = 1e-4;

pub(crate) struct Question {
    /// A user's message.
    pub instructions: Message,
    pub options: Options,
}

pub(crate) enum Options {
    /// Yes, and then no.
    YesOrNo,
    /// Each has a name of one line, which no other has, and may have a description.
    Listed(Vec<(String, Option<String>)>),
}

pub(crate) struct Decisions {
    pub model: String,
    /// One for each question, in order.
    pub answers: Vec<Decision>,
}

#[derive(Default)]
pub(crate) struct Decision {
    /// One for each option. Their sum is 1.
    pub probabilities: Vec<f64>,
    pub prompt_tokens: usize,
    pub cached_tokens: usize,
    pub device: String,
    pub warnings: Vec<String>,
}

/// One way to write an option's name.
struct Spelling {
    option: usize,
    tokens: Vec<Token>,
}

/// Spellings that have their first `depth` tokens in common.
struct Branch<'a> {
    spellings: Vec<&'a Spelling>,
    depth: usize,
    probability: f64,
}

/// What all questions of one request share.
struct Inquiry {
    plan: Plan,
    input: Vec<Message>,
    scope: Scope,
    arrived: Instant,
}

impl Service {
    /// Asks each question about the input, apart from the others. There is at least one.
    pub(crate) async fn decide(
        &self,
        model: &ModelChoice,
        input: Vec<Message>,
        questions: &[Question],
    ) -> Result<Decisions, Error> {
        let arrived = Instant::now();
        let inquiry = Inquiry { plan: self.plan_text(model).await?, input, scope: model.scope(), arrived };
        // The first question leaves the input in the cache for the others.
        let mut answers = vec![self.ask(&inquiry, &questions[0]).await?];
        for group in questions[1..].chunks(inquiry.plan.model.info.slots) {
            answers.extend(try_join_all(group.iter().map(|question| self.ask(&inquiry, question))).await?);
        }
        Ok(Decisions { model: inquiry.plan.name, answers })
    }

    async fn ask(&self, inquiry: &Inquiry, question: &Question) -> Result<Decision, Error> {
        let chat = PromptInput::Chat(question.chat(&inquiry.input).into());
        inquiry.plan.check_size(&chat)?;
        let names = question.options.names();
        let (options, texts): (Vec<_>, Vec<_>) = spellings(&names).unzip();
        let inputs = [chat].into_iter().chain(texts.into_iter().map(PromptInput::Prediction));
        let mut prompts = self.prepare(&inquiry.plan, inputs.collect()).await?;
        let prompt = prompts.remove(0);
        let spellings = Vec::from_iter(
            options.into_iter().zip(prompts).map(|(option, text)| Spelling { option, tokens: text.tokens }),
        );

        let mut decision = Decision { probabilities: vec![0.0; names.len()], ..Decision::default() };
        let mut branches = vec![Branch { spellings: spellings.iter().collect(), depth: 0, probability: 1.0 }];
        while let Some(mut branch) = branches.pop() {
            if branch.probability < NEGLIGIBLE || !branch.advance_to_fork() {
                for spelling in &branch.spellings {
                    decision.probabilities[spelling.option] +=
                        branch.probability / branch.spellings.len() as f64;
                }
                continue;
            }
            let beginning = &branch.spellings[0].tokens[..branch.depth];
            let logits = self.logits_after(inquiry, &prompt, beginning, &mut decision).await?;
            let (parts, mass) = branch.fork(&logits);
            if beginning.is_empty() && mass < LEAST_MASS {
                decision.warnings.push("the model was not going to answer a question with one of its options, so those probabilities say little".into());
            }
            branches.extend(parts);
        }
        Ok(decision)
    }

    /// The logits that follow the prompt and the beginning of an answer. What that took is added to `decision`.
    async fn logits_after(
        &self,
        inquiry: &Inquiry,
        prompt: &Prompt,
        beginning: &[Token],
        decision: &mut Decision,
    ) -> Result<Vec<f32>, Error> {
        let Inquiry { plan, scope, arrived, .. } = inquiry;
        let tokens = [&prompt.tokens, beginning].concat();
        plan.token_limit(tokens.len(), None)?;
        let job = GenerateJob {
            media: prompt.media.clone(),
            outputs: OutputRequest::Logits { top: 0, of_prompt: false },
            scope: *scope,
            ..GenerateJob::new(tokens, 1)
        };
        let mut ticket = self.submit(plan, plan.submission(job, *arrived)).await?;
        let (mut outputs, outcome) = ticket.finish().await?;
        decision.prompt_tokens += outcome.completion.prompt_tokens;
        decision.cached_tokens += outcome.completion.cached_tokens;
        decision.device.clone_from(&ticket.placement().device);
        decision.warnings.extend_from_slice(&ticket.placement().warnings);
        let Some(Output::Logits { logits, .. }) = outputs.pop() else {
            unreachable!("the job asked for logits")
        };
        Ok(logits)
    }
}

impl Question {
    /// The input, and then the question. It joins a user's last message, because some templates refuse two in a row.
    fn chat(&self, input: &[Message]) -> Chat {
        let mut messages = input.to_vec();
        let mut last =
            messages.pop_if(|last| last.role == Role::User).unwrap_or_else(|| Message::new(Role::User));
        if !last.content.is_empty() {
            last.content += "\n\n";
        }
        let Message { content, attachments, .. } = &self.instructions;
        last.attachments
            .extend(attachments.iter().map(|(at, attachment)| (last.content.len() + at, attachment.clone())));
        last.content += content;
        match &self.options {
            Options::YesOrNo => last.content += "\nAnswer Yes or No.",
            Options::Listed(options) => {
                // A description stays on its option's line, so that it cannot pass for another option.
                last.content.extend(options.iter().map(|(name, description)| match description {
                    Some(description) => format!("\n- {name}: {}", description.replace(['\r', '\n'], " ")),
                    None => format!("\n- {name}"),
                }));
                last.content += "\nAnswer with one of these options, and nothing else.";
            }
        }
        messages.push(last);
        Chat { think: false, ..Chat::new(messages) }
    }
}

impl Options {
    fn names(&self) -> Vec<&str> {
        match self {
            Self::YesOrNo => vec!["yes", "no"],
            Self::Listed(options) => options.iter().map(|(name, _)| name.as_str()).collect(),
        }
    }
}

/// Each name with its index: as it is, and with the capital that a model gives the first word of a reply.
fn spellings(names: &[&str]) -> impl Iterator<Item = (usize, String)> {
    names.iter().enumerate().flat_map(|(option, &name)| {
        let mut letters = name.chars();
        let capitalised =
            String::from_iter(letters.next().into_iter().flat_map(char::to_uppercase).chain(letters));
        let other = (!names.contains(&capitalised.as_str())).then_some(capitalised);
        [name.into()].into_iter().chain(other).map(move |text| (option, text))
    })
}

impl Branch<'_> {
    /// Passes over the tokens that all of its spellings have. Gives whether there is still a choice after those.
    fn advance_to_fork(&mut self) -> bool {
        let first = self.spellings[0];
        let common = self.spellings.iter().map(|spelling| prefix::common(&spelling.tokens, &first.tokens));
        self.depth = common.min().unwrap_or(0);
        self.spellings.iter().any(|spelling| spelling.option != first.option)
            && self.spellings.iter().any(|spelling| spelling.tokens.len() > self.depth)
    }

    /// Divides it by the next token. Also gives the probability that the model takes any of those ways.
    fn fork(&self, logits: &[f32]) -> (Vec<Self>, f64) {
        let mut ways: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for &spelling in &self.spellings {
            ways.entry(spelling.tokens.get(self.depth).copied()).or_default().push(spelling);
        }
        let peak = logits.iter().copied().fold(f32::MIN, f32::max);
        let weight = |logit: f32| f64::from(logit - peak).exp().max(f64::MIN_POSITIVE);
        let all: f64 = logits.iter().copied().map(weight).sum();
        let going_on: f64 = ways.keys().flatten().map(|&token| weight(logits[token as usize])).sum();
        // A name that is the beginning of another gets every token that does not go on with one.
        let ending = if ways.contains_key(&None) { (all - going_on).max(0.0) } else { 0.0 };
        let part = |(token, spellings): (Option<Token>, _)| {
            let share = token.map_or(ending, |token| weight(logits[token as usize])) / (going_on + ending);
            Self { spellings, depth: self.depth, probability: self.probability * share }
        };
        (ways.into_iter().map(part).collect(), (going_on + ending) / all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_begins_another_gets_what_the_longer_one_does_not() {
        let spellings = [vec![2, 0], vec![2], vec![2, 1]].into_iter().enumerate();
        let spellings = Vec::from_iter(spellings.map(|(option, tokens)| Spelling { option, tokens }));
        let mut branch = Branch { spellings: spellings.iter().collect(), depth: 0, probability: 0.5 };
        assert!(branch.advance_to_fork());
        assert_eq!(branch.depth, 1);
        let (mut parts, _) = branch.fork(&[0.1, 0.2, 0.3, 0.4].map(f32::ln));
        let percent = |part: &Branch| (part.spellings[0].option, (100.0 * part.probability).round());
        assert_eq!(Vec::from_iter(parts.iter().map(percent)), [(1, 35.0), (0, 5.0), (2, 10.0)]);
        assert!(!parts.iter_mut().any(Branch::advance_to_fork));
    }

    #[test]
    fn a_capital_is_no_spelling_of_a_name_if_it_makes_another_option() {
        let expected =
            [(0, "us"), (1, "Us"), (2, "été"), (2, "Été")].map(|(option, text)| (option, text.into()));
        assert_eq!(Vec::from_iter(spellings(&["us", "Us", "été"])), expected);
    }
}
