//! Lets Genie be driven one token at a time, though it runs its own loop and calls us back.
//!
//! A query runs on a thread of its own, and pauses in the sampler's callback until it is given the
//! next token.

use std::{
    sync::mpsc::{self, Receiver, Sender},
    thread,
};

use crate::{
    shared::job::Token,
    worker::genie::{Dialog, Genie, GenieError, Question},
};

enum Request {
    Query(Vec<Token>),
    Reset,
}

enum GenieEvent {
    Asked(Logits),
    Done(Result<(), GenieError>),
}

pub(super) struct Logits {
    pub values: Vec<f32>,
    /// The tokens that Genie holds, where it tells. Only right at the start of a query.
    pub occupancy: Option<usize>,
}

pub(super) struct Session {
    requests: Sender<Request>,
    answers: Sender<Token>,
    events: Receiver<GenieEvent>,
    end_token: Token,
    /// Whether a query is paused in the callback.
    is_paused: bool,
}

impl Session {
    /// `config` has `end_token` as its only one.
    pub(super) fn open(
        genie: Genie,
        config: String,
        size: usize,
        end_token: Token,
    ) -> Result<Self, GenieError> {
        let (requests, requested) = mpsc::channel();
        let (answers, answered) = mpsc::channel();
        let (tell, events) = mpsc::channel();
        let ask = tell.clone();
        let answer = move |question: Question| {
            _ = ask.send(GenieEvent::Asked(Logits {
                values: question.logits.to_vec(),
                occupancy: question.occupancy,
            }));
            answered.recv().unwrap_or(end_token)
        };
        thread::spawn(move || match Dialog::new(genie, &config, size as u32, answer) {
            Ok(mut dialog) => {
                _ = tell.send(GenieEvent::Done(Ok(())));
                for request in requested {
                    _ = tell.send(GenieEvent::Done(match request {
                        Request::Query(tokens) => dialog.query(&tokens),
                        Request::Reset => dialog.reset(),
                    }));
                }
            }
            Err(error) => _ = tell.send(GenieEvent::Done(Err(error))),
        });
        let mut session = Self { requests, answers, events, end_token, is_paused: false };
        session.wait().map(|_| session)
    }

    /// Starts a query. Genie puts the end token between what it holds, if anything, and `tokens`.
    pub(super) fn query(&mut self, tokens: &[Token]) -> Result<Option<Logits>, GenieError> {
        self.request(Request::Query(tokens.to_vec()))
    }

    /// Appends one token to the paused query. `None` if there is none, or the token ends it.
    pub(super) fn answer(&mut self, token: Token) -> Result<Option<Logits>, GenieError> {
        if !self.is_paused {
            return Ok(None);
        }
        _ = self.answers.send(token);
        self.wait()
    }

    pub(super) fn reset(&mut self) -> Result<(), GenieError> {
        self.request(Request::Reset).map(drop)
    }

    fn request(&mut self, request: Request) -> Result<Option<Logits>, GenieError> {
        while self.answer(self.end_token)?.is_some() {}
        _ = self.requests.send(request);
        self.wait()
    }

    fn wait(&mut self) -> Result<Option<Logits>, GenieError> {
        let event = self.events.recv().expect("the callback keeps a sender for ever");
        self.is_paused = matches!(event, GenieEvent::Asked(_));
        match event {
            GenieEvent::Asked(logits) => Ok(Some(logits)),
            GenieEvent::Done(result) => result.map(|()| None),
        }
    }
}
