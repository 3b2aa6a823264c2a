//! A job that is slow or broken holds up no other.

use std::sync::{Mutex, mpsc};

use super::*;
use crate::worker::engine::{
    Vocabulary,
    fake::{DAMAGED, ENCODING_POLLS},
};

#[test]
fn a_stream_has_a_token_in_every_step_while_an_image_is_encoded_and_appended() {
    let mut simulation = Simulation::new(Limits { batch: 4, ..ROOMY });
    simulation.add(0, job(&[1], 99));
    simulation.step();
    let seeing = with_image(job(&[2], 1), 0);
    simulation.add(1, seeing.clone());
    let mut steps = 1;
    while simulation.replies.get(&1).is_none_or(|reply| reply.completion.is_none()) {
        simulation.step();
        steps += 1;
        assert_eq!(simulation.replies[&0].text.len(), steps);
    }
    // Each of the two tiles has five tokens, and a step has room for three.
    assert_eq!(steps, 3 + 2 * (ENCODING_POLLS + 2));
    assert_eq!(simulation.replies[&1].text, alone(seeing));
}

#[test]
fn a_job_that_is_cancelled_frees_the_encoder_and_leaves_no_part_of_a_span() {
    for steps in 2..=2 + ENCODING_POLLS {
        let mut simulation = Simulation::new(Limits { batch: 4, ..ROOMY });
        simulation.add(0, with_image(job(&[2], 1), 0));
        (0..steps).for_each(|_| simulation.step());
        simulation.runner.handle(Command::Cancel(JobId(0))).unwrap();
        simulation.step();
        assert_eq!(
            (&simulation.runner.engine.encoding, simulation.runner.engine.slots.concat()),
            (&None, vec![2])
        );
    }
}

#[test]
fn logits_that_are_not_numbers_fail_their_job_alone_and_stay_out_of_the_cache() {
    let mut simulation = Simulation::new(ROOMY);
    simulation.add(0, job(&[1], 9));
    simulation.add(1, job(&[2, DAMAGED, 2], 9));
    simulation.finish();
    assert!(
        simulation.replies[&1].has_no_numbers && !simulation.runner.engine.slots.concat().contains(&DAMAGED)
    );
    assert_eq!(simulation.replies[&0].text, alone(job(&[1], 9)));
}

/// Keeps a constraint's thread waiting at each token, until it is let through.
struct Gated(Mutex<mpsc::Receiver<()>>);

impl Vocabulary for Gated {
    fn piece(&self, token: Token) -> Vec<u8> {
        if std::thread::current().name() == Some("constraint") {
            _ = self.0.lock().unwrap().recv();
        }
        Letters.piece(token)
    }

    fn spelling(&self, token: Token) -> Vec<u8> {
        Letters.spelling(token)
    }

    fn end_tokens(&self) -> &[Token] {
        Letters.end_tokens()
    }

    fn suppressed_tokens(&self) -> &[Token] {
        &[]
    }
}

fn gated(limits: Limits) -> (Simulation, mpsc::Sender<()>) {
    let (gate, closed) = mpsc::channel();
    let mut simulation = Simulation::new(limits);
    simulation.runner.language =
        Language { vocabulary: Box::new(Gated(closed.into())), compiler: None }.into();
    (simulation, gate)
}

#[test]
fn a_slow_constraint_holds_up_no_other_job_and_changes_no_reply_though_it_is_preempted() {
    for reuse in [Reuse::AnyPrefix, Reuse::Whole] {
        let is_recurrent = reuse == Reuse::Whole;
        let (mut simulation, gate) = gated(Limits { cells: 200, reuse, is_recurrent, ..ROOMY });
        let jobs = [job(&[1], 195), constrained(drafted(greedy(job(&[2; 9], 40)), true))];
        simulation.add(0, jobs[0].clone());
        simulation.add(1, jobs[1].clone());
        for steps in 1..=195 {
            if steps % 20 == 0 {
                gate.send(()).unwrap();
            }
            simulation.step();
            assert_eq!(simulation.replies[&0].text.len(), steps);
        }
        assert!(simulation.replies[&1].text.len() < 10);
        drop(gate);
        simulation.finish();
        assert_eq!([0, 1].map(|id| simulation.replies[&id].text.clone()), jobs.map(alone));
    }
}

#[test]
fn a_constraint_that_never_answers_fails_its_job() {
    let (mut simulation, _gate) = gated(ROOMY);
    simulation.add(0, constrained(job(&[2], 9)));
    simulation.step();
    let now = simulation.runner.engine.now.clone();
    while !simulation.runner.is_idle() {
        now.set(now.get() + 100 * STEP);
        simulation.step();
    }
    assert_eq!(simulation.replies[&0].failure, "its grammar took longer than 30s for one token");
}
