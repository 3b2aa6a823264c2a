//! What is drafted, and what that does to a reply.

use super::*;

const WIDE: Limits = Limits { spare_outputs: 28, ..ROOMY };

#[test]
fn a_prediction_or_an_earlier_reply_is_checked_many_tokens_a_step() {
    let plain = job(&[1; 5], 100);
    let mut simulation = Simulation::new(WIDE);
    let mut predicted = drafted(plain.clone(), false);
    predicted.speculation.as_mut().unwrap().prediction = tokens_of(&alone(plain.clone()));
    for (id, job) in (0..).zip([predicted, drafted(plain.clone(), false)]) {
        let completion = simulation.answer(id, job);
        assert!(
            completion.acceptance.accepted_tokens > 80 && completion.decode < 40 * STEP,
            "{completion:?}"
        );
        assert_eq!(simulation.replies[&id].text, alone(plain.clone()));
    }
    let stranger = GenerateJob { scope: Scope::default().within(b"other"), ..drafted(plain, false) };
    assert!(simulation.answer(2, stranger).acceptance.accepted_tokens < 10);
}

#[test]
fn a_good_draft_model_saves_time_and_a_poor_one_is_switched_off() {
    for is_recurrent in [false, true] {
        let times = [50, 1].map(|errs_every| {
            let mut simulation = Simulation::new(Limits { reuse: Reuse::Whole, is_recurrent, ..WIDE });
            simulation.runner.engine.errs_every = errs_every;
            let mut job = drafted(greedy(job(&[1; 5], 1001)), true);
            job.speculation.as_mut().unwrap().sources.auto = false;
            simulation.answer(0, job).decode
        });
        assert!(times[0] < 500 * STEP && times[1] < 1020 * STEP, "{times:?}");
    }
}

#[test]
fn a_poor_draft_model_is_tried_again_after_a_rest() {
    let mut simulation = Simulation::new(WIDE);
    simulation.runner.engine.errs_every = 1;
    let drafts = [0, 1, 2].map(|id| {
        let mut job = drafted(greedy(job(&[1; 5], 300)), true);
        job.speculation.as_mut().unwrap().sources.auto = false;
        simulation.answer(id, job).acceptance.drafts
    });
    assert!(matches!(drafts, [8..=10, 0, 8..=10]), "{drafts:?}");
}

#[test]
fn a_draft_keeps_to_its_least_and_greatest_length() {
    for (shortest, longest) in [(0, 2), (3, 4)] {
        let mut job = drafted(greedy(job(&[1; 5], 200)), true);
        job.speculation = job.speculation.map(|settings| Speculation {
            draft_min: shortest,
            draft_tokens: longest,
            ..settings
        });
        let acceptance = Simulation::new(WIDE).answer(0, job).acceptance;
        let allowed = shortest.max(1) * acceptance.drafts..=longest * acceptance.drafts;
        assert!(acceptance.drafts > 0 && allowed.contains(&acceptance.drafted_tokens), "{acceptance:?}");
    }
}

/// The second token is always drafted as the likeliest, so any favour to drafts would show there.
#[test]
fn sampling_keeps_the_models_distribution_where_a_token_is_drafted() {
    const DRAWS: u64 = 4000;
    let mut simulation = Simulation::new(WIDE);
    let mut ranks = [0.0; 4];
    let mut accepted = 0;
    simulation.runner.engine.errs_every = usize::MAX;
    for seed in 0..DRAWS {
        let sampling = Sampling {
            temperature: 1.0,
            top_k: 4,
            top_p: 1.0,
            min_p: 0.0,
            seed: Some(seed),
            ..Sampling::default()
        };
        let job =
            GenerateJob { sampling, scope: Scope::default().within(&seed.to_le_bytes()), ..job(&[1], 3) };
        accepted += simulation.answer(seed, drafted(job, true)).acceptance.accepted_tokens;
        simulation.runner.speculator = Speculator::default();
        let reply = tokens_of(&simulation.replies[&seed].text);
        let logits = FakeDecoder::logits_after(&[1, reply[0]]);
        // The end token is the last, and is never sampled here.
        ranks[logits[..26].iter().filter(|&&logit| logit > logits[reply[1] as usize]).count()] += 1.0;
    }
    assert_eq!(accepted as f64, ranks[0]);
    let expected = (0..26).fold([0.0; 4], |mut expected, first| {
        let chance =
            chances(&[1]).into_iter().find(|&(token, _)| token == first).map_or(0.0, |(_, chance)| chance);
        for (sum, (_, second)) in expected.iter_mut().zip(chances(&[1, first])) {
            *sum += chance * second * DRAWS as f64;
        }
        expected
    });
    let chi_square: f64 =
        ranks.iter().zip(expected).map(|(seen, expected)| (seen - expected).powi(2) / expected).sum();
    // The 99.9th percentile, with three degrees of freedom.
    assert!(chi_square < 16.3, "{ranks:?} against {expected:?}");
}

/// The four likeliest letters after these tokens, the likeliest first.
fn chances(tokens: &[Token]) -> Vec<(Token, f64)> {
    let mut weights =
        Vec::from_iter((0..26).zip(FakeDecoder::logits_after(tokens).map(|logit| f64::from(logit).exp())));
    weights.sort_by(|one, other| other.1.total_cmp(&one.1));
    let total: f64 = weights[..4].iter().map(|(_, weight)| weight).sum();
    weights[..4].iter().map(|&(token, weight)| (token, weight / total)).collect()
}
