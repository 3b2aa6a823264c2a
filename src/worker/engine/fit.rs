//! Chooses the context that an engine gets within the memory budget.

use bytesize::ByteSize;

use crate::shared::config::WorkerSettings;

/// What a worker takes besides its runtime's buffers: code, vocabulary, graphs and logits.
pub(super) const WORKER_OVERHEAD: u64 = 96 << 20;

/// A context that nobody asked for is not cut below this.
const SMALLEST: usize = 512;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "with a context of {context} tokens it needs {}, and the memory budget is {}; lower --nctx, \
     raise --memory-budget or take a smaller quantisation",
    ByteSize(*needed), ByteSize(*budget)
)]
pub(crate) struct TooLarge {
    context: usize,
    needed: u64,
    budget: u64,
}

/// The context and the memory that it takes, given what `measure` says of each context tried.
///
/// A cache counts whole in the budget, and a long trained context can be many times the size of
/// the weights. So the default is halved until it leaves room for other models.
pub(super) fn context<E: From<TooLarge>>(
    trained: usize,
    settings: &WorkerSettings,
    mut measure: impl FnMut(usize) -> Result<u64, E>,
) -> Result<(usize, u64), E> {
    let budget = settings.memory_budget;
    let least = settings.nctx.unwrap_or(SMALLEST).min(trained);
    let needed = measure(least)?;
    let Some(room) = budget.checked_sub(needed) else {
        return Err(TooLarge { context: least, needed, budget }.into());
    };
    let mut context = settings.nctx.map_or(trained, |_| least);
    while context > least {
        let memory = measure(context)?;
        if memory <= needed + room / settings.shares {
            return Ok((context, memory));
        }
        context /= 2;
    }
    Ok((least, needed))
}

/// The memory for sequences that have left the cells of an engine that takes `engine` without it.
pub(super) fn cache_memory(engine: u64, settings: &WorkerSettings) -> u64 {
    let left = settings.memory_budget.saturating_sub(engine);
    let default = (settings.memory_budget / 8).min(engine).min(left / settings.shares / 2);
    settings.cache_memory.map_or(default, |asked| asked.min(left))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A model of 10,000 bytes, with one byte a token, trained on 8,192.
    fn fit(asked: Option<usize>, memory_budget: u64) -> Result<(usize, u64), TooLarge> {
        let defaults = WorkerSettings::new(&crate::Config::default());
        let settings = WorkerSettings { nctx: asked, parallel: 1, memory_budget, ..defaults };
        context(8192, &settings, |cells| Ok(10_000 + cells as u64))
    }

    #[test]
    fn the_default_is_the_trained_context_halved_until_it_leaves_room() {
        assert_eq!(fit(None, 100_000), Ok((8192, 18_192)));
        assert_eq!(fit(None, 15_000), Ok((2048, 12_048)));
        assert_eq!(fit(None, 10_512), Ok((512, 10_512)));
    }

    #[test]
    fn a_chosen_context_may_take_the_whole_budget_but_not_exceed_the_trained_one() {
        assert_eq!(fit(Some(5000), 15_000), Ok((5000, 15_000)));
        assert_eq!(fit(Some(99_999), 100_000), Ok((8192, 18_192)));
    }

    #[test]
    fn what_cannot_fit_is_refused_and_not_cut() {
        assert_eq!(fit(Some(5001), 15_000), Err(TooLarge { context: 5001, needed: 15_001, budget: 15_000 }));
        assert_eq!(fit(None, 9000), Err(TooLarge { context: 512, needed: 10_512, budget: 9000 }));
    }
}
