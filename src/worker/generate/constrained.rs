//! Chooses the tokens of a reply that has a constraint on a thread of its own. A grammar can take any
//! time over one token, and no step may wait for that.

use std::{
    io,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use super::{
    chooser::{Choice, Chooser, Failure},
    constraint::ConstraintCompiler,
    helper::Helper,
};
use crate::{
    shared::job::{Constraint, Token},
    worker::engine::Vocabulary,
};

/// What the threads of all replies know of the model.
pub(super) struct Language {
    pub vocabulary: Box<dyn Vocabulary + Send + Sync>,
    /// It is `None` only in tests, whose decoder has no model for a grammar to use.
    pub compiler: Option<ConstraintCompiler>,
}

pub(super) struct ConstrainedChooser {
    helper: Helper<Vec<f32>>,
    /// Each comes with the tokens that are forced after it.
    choices: mpsc::Receiver<Result<(Choice, Vec<Token>), Failure>>,
    /// The tokens that the constraint is likely to have the reply go on with.
    pub forced: Vec<Token>,
}

impl ConstrainedChooser {
    /// The constraint is compiled while the prompt is prefilled. Only a reply that `is_drafted` looks ahead.
    pub(super) fn start(
        mut chooser: Chooser,
        constraint: Constraint,
        is_drafted: bool,
        language: Arc<Language>,
    ) -> io::Result<Self> {
        let (answers, choices) = mpsc::channel();
        let helper = Helper::<Vec<f32>>::start("constraint", move |rows| {
            let Language { vocabulary, compiler } = &*language;
            let compile =
                |compiler: &ConstraintCompiler| compiler.compile(constraint, vocabulary.end_tokens());
            let mut state = compiler.as_ref().map(compile).transpose();
            let mut forced = Vec::new();
            let mut choose = |logits: &mut [f32]| {
                let state = state.as_mut().map_err(|error| Failure::Constraint(error.to_string()))?;
                let choice = chooser.choose(logits, &**vocabulary, state.as_mut())?;
                if forced.len() > 1 && forced[0] == choice.token {
                    forced.remove(0);
                } else if let Some(state) = state.as_mut().filter(|_| is_drafted && choice.end.is_none()) {
                    forced = state.forced();
                }
                Ok((choice, forced.clone()))
            };
            for mut logits in rows {
                _ = answers.send(choose(&mut logits));
            }
        })?;
        Ok(Self { helper, choices, forced: Vec::new() })
    }

    pub(super) fn give(&mut self, logits: &[f32]) {
        self.helper.give(logits.into());
    }

    /// What was made of the last logits, if that is known within `patience`.
    pub(super) fn take(&mut self, patience: Duration, now: Instant) -> Result<Option<Choice>, Failure> {
        if let Ok(answer) = self.choices.recv_timeout(patience) {
            let (choice, forced) = answer?;
            self.forced = forced;
            return Ok(Some(choice));
        }
        self.helper.check(now).map_err(|fault| Failure::Constraint(format!("its grammar {fault}")))?;
        Ok(None)
    }
}
