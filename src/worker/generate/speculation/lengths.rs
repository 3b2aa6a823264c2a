//! Chooses the length of each draft, for the most tokens a second.

use crate::shared::device::Costs;

/// A draft must pay by this much: neither its chance nor its cost is exact, and a step of another
/// size has to be planned anew.
const MARGIN: f64 = 1.2;

/// What can be drafted for one stream.
#[derive(Debug, Clone, Default)]
pub(super) struct Offer {
    /// The chance of each token, if those before it are right.
    pub chances: Vec<f32>,
    /// The seconds that it takes to draft each.
    pub cost: f64,
    /// A draft has none, or at least so many.
    pub shortest: usize,
}

/// There is an offer for each stream in the step. Together the drafts have at most `room` tokens.
/// They must also make up for an `interruption` of so many steps.
pub(super) fn choose(offers: &[Offer], costs: Costs, interruption: f64, mut room: usize) -> Vec<usize> {
    // Each draft's length, and the chance that all of it is right.
    let mut drafts = vec![(0, 1.0); offers.len()];
    let mut tokens = offers.len() as f64;
    let mut time = costs.of_step(offers.len());
    loop {
        let next = offers.iter().zip(&mut drafts).filter_map(|(offer, draft)| {
            let (length, mut chance) = *draft;
            let added = offer.chances.get(length..offer.shortest.max(length + 1))?;
            let mut gain = 0.0;
            for &own in added {
                chance *= f64::from(own);
                gain += chance;
            }
            let cost = added.len() as f64 * (costs.token + offer.cost);
            let worth = gain / cost / if length == 0 { MARGIN } else { 1.0 };
            (added.len() <= room).then_some((worth, gain, cost, (length + added.len(), chance), draft))
        });
        let best = next.max_by(|one, other| one.0.total_cmp(&other.0));
        let Some((_, gain, cost, longer, draft)) = best.filter(|best| best.0 > tokens / time) else { break };
        room -= longer.0 - draft.0;
        *draft = longer;
        tokens += gain;
        time += cost;
    }
    let plain = costs.of_step(offers.len());
    let pays = tokens / (time + interruption * plain) > offers.len() as f64 / plain;
    drafts.into_iter().map(|(length, _)| if pays { length } else { 0 }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lengths(chances: &[f32], token: f64, cost: f64) -> Vec<usize> {
        let offers = Vec::from_iter(chances.iter().map(|&chance| Offer {
            chances: vec![chance; 20],
            cost,
            shortest: 0,
        }));
        choose(&offers, Costs { step: 1.0, token, ..Costs::default() }, 0.0, 16)
    }

    #[test]
    fn a_draft_is_longer_the_likelier_it_is_and_the_less_it_costs() {
        assert_eq!([0.07, 0.5, 0.9].map(|chance| lengths(&[chance], 0.33, 0.0)[0]), [0, 1, 5]);
        assert_eq!(lengths(&[0.9], 0.01, 0.0), [16]);
        assert_eq!(lengths(&[0.9], 0.33, 0.5), [0]);
    }

    #[test]
    fn where_a_draft_interrupts_only_a_long_one_pays() {
        let costs = Costs { step: 1.0, token: 0.02, ..Costs::default() };
        let length =
            |chance| choose(&[Offer { chances: vec![chance; 15], ..Offer::default() }], costs, 3.0, 16);
        assert_eq!([length(0.6), length(0.95)], [[0], [15]]);
    }

    #[test]
    fn among_other_streams_only_a_likely_draft_pays() {
        assert_eq!(lengths(&[0.5; 4], 0.33, 0.0), [0; 4]);
        assert_eq!(lengths(&[0.5, 0.97, 0.0, 0.0], 0.33, 0.0), [0, 8, 0, 0]);
    }
}
