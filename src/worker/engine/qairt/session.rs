//! Turns Genie inside out: it wants to run the loop and call us, and an engine is called.
//!
//! A query runs on a thread of its own, and rests in the sampler's callback until it is given the
//! next token.

use std::{
    sync::mpsc::{self, Receiver, Sender},
    thread,
};

use crate::{
    shared::job::Token,
    worker::genie::{Dialog, Genie, GenieError, Question},
};

enum Order {
    Query(Vec<Token>),
    Reset,
}

enum News {
    Asked(Logits),
    Done(Result<(), GenieError>),
}

pub(super) struct Logits {
    pub values: Vec<f32>,
    /// The tokens that Genie holds, where it tells. Only right at the start of a query.
    pub occupancy: Option<usize>,
}

pub(super) struct Session {
    orders: Sender<Order>,
    answers: Sender<Token>,
    news: Receiver<News>,
    end_token: Token,
    /// Whether a query rests in the callback.
    asking: bool,
}

impl Session {
    /// `config` has `end_token` as its only one.
    pub(super) fn open(
        genie: Genie,
        config: String,
        size: usize,
        end_token: Token,
    ) -> Result<Self, GenieError> {
        let ((orders, ordered), (answers, answered), (tell, news)) =
            (mpsc::channel(), mpsc::channel(), mpsc::channel());
        let ask = tell.clone();
        let answer = move |question: Question| {
            _ = ask.send(News::Asked(Logits {
                values: question.logits.to_vec(),
                occupancy: question.occupancy,
            }));
            answered.recv().unwrap_or(end_token)
        };
        thread::spawn(move || match Dialog::new(genie, &config, size as u32, answer) {
            Ok(mut dialog) => {
                _ = tell.send(News::Done(Ok(())));
                for order in ordered {
                    _ = tell.send(News::Done(match order {
                        Order::Query(tokens) => dialog.query(&tokens),
                        Order::Reset => dialog.reset(),
                    }));
                }
            }
            Err(error) => _ = tell.send(News::Done(Err(error))),
        });
        let mut session = Self { orders, answers, news, end_token, asking: false };
        session.wait().map(|_| session)
    }

    /// Starts a query. Genie puts the end token between what it holds, if anything, and `tokens`.
    pub(super) fn query(&mut self, tokens: &[Token]) -> Result<Option<Logits>, GenieError> {
        self.order(Order::Query(tokens.to_vec()))
    }

    /// Appends one token to the query that rests. `None` if there is none, or the token ends it.
    pub(super) fn answer(&mut self, token: Token) -> Result<Option<Logits>, GenieError> {
        if !self.asking {
            return Ok(None);
        }
        _ = self.answers.send(token);
        self.wait()
    }

    pub(super) fn reset(&mut self) -> Result<(), GenieError> {
        self.order(Order::Reset).map(drop)
    }

    fn order(&mut self, order: Order) -> Result<Option<Logits>, GenieError> {
        while self.answer(self.end_token)?.is_some() {}
        _ = self.orders.send(order);
        self.wait()
    }

    fn wait(&mut self) -> Result<Option<Logits>, GenieError> {
        let news = self.news.recv().expect("the callback keeps a sender for ever");
        self.asking = matches!(news, News::Asked(_));
        match news {
            News::Asked(logits) => Ok(Some(logits)),
            News::Done(result) => result.map(|()| None),
        }
    }
}
