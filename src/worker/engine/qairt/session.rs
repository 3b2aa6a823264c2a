//! Lets Genie be driven one token at a time, though it runs its own loop and calls us back.
//!
//! Genie has a thread of its own. An execution pauses there, in the sampler's callback, until it is
//! given the next token.

use std::{
    sync::mpsc::{self, Receiver, Sender},
    thread,
};

use super::generator::Generator;
use crate::{
    shared::job::Token,
    worker::genie::{self, Genie, GenieError},
};

type Task = Box<dyn FnOnce(&mut dyn Generator) -> Result<(), GenieError> + Send>;

enum GenieEvent {
    /// The callback has these logits, and waits for a token.
    Asked(Vec<f32>),
    Done(Result<(), GenieError>),
}

pub(super) struct Session {
    tasks: Sender<Task>,
    answers: Sender<Token>,
    events: Receiver<GenieEvent>,
    end_token: Token,
    /// Whether an execution is paused in the callback.
    is_paused: bool,
}

impl Session {
    /// `load` makes a generator that has `end_token` as its only one.
    pub(super) fn open(
        genie: Genie,
        end_token: Token,
        load: impl FnOnce() -> Result<Box<dyn Generator>, GenieError> + Send + 'static,
    ) -> Result<Self, GenieError> {
        let (tasks, queue) = mpsc::channel::<Task>();
        let (answers, answered) = mpsc::channel();
        let (tell, events) = mpsc::channel();
        let ask = tell.clone();
        let answer = move |logits: &[f32]| {
            _ = ask.send(GenieEvent::Asked(logits.to_vec()));
            answered.recv().unwrap_or(end_token)
        };
        thread::spawn(move || match genie::register_sampler(genie, answer).and_then(|()| load()) {
            Ok(mut generator) => {
                _ = tell.send(GenieEvent::Done(Ok(())));
                for task in queue {
                    _ = tell.send(GenieEvent::Done(task(&mut *generator)));
                }
            }
            Err(error) => _ = tell.send(GenieEvent::Done(Err(error))),
        });
        let mut session = Self { tasks, answers, events, end_token, is_paused: false };
        session.wait().map(|_| session)
    }

    /// Ends any execution, and runs the task to its end.
    pub(super) fn call<T: Send + 'static>(
        &mut self,
        task: impl FnOnce(&mut dyn Generator) -> Result<T, GenieError> + Send + 'static,
    ) -> Result<T, GenieError> {
        let (give, result) = mpsc::channel();
        self.start(Box::new(move |generator| task(generator).map(|value| _ = give.send(value))))?;
        self.finish()?;
        Ok(result.recv().expect("a task that succeeds gives its value"))
    }

    /// Evaluates the inputs that were loaded, and pauses with the logits that follow them.
    pub(super) fn execute(&mut self) -> Result<Option<Vec<f32>>, GenieError> {
        self.start(Box::new(|generator| generator.execute()))
    }

    /// Appends one token to the paused execution. It gives `None`, and appends nothing, if there is no
    /// execution or the token ends it.
    pub(super) fn answer(&mut self, token: Token) -> Result<Option<Vec<f32>>, GenieError> {
        if !self.is_paused {
            return Ok(None);
        }
        _ = self.answers.send(token);
        self.wait()
    }

    fn start(&mut self, task: Task) -> Result<Option<Vec<f32>>, GenieError> {
        self.finish()?;
        _ = self.tasks.send(task);
        self.wait()
    }

    fn finish(&mut self) -> Result<(), GenieError> {
        while self.answer(self.end_token)?.is_some() {}
        Ok(())
    }

    fn wait(&mut self) -> Result<Option<Vec<f32>>, GenieError> {
        let event = self.events.recv().expect("the callback keeps a sender for ever");
        self.is_paused = matches!(event, GenieEvent::Asked(_));
        match event {
            GenieEvent::Asked(logits) => Ok(Some(logits)),
            GenieEvent::Done(result) => result.map(|()| None),
        }
    }
}
