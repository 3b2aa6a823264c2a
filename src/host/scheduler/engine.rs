//! The terms in which the scheduler speaks of an engine, which is one model on one lane of devices.

/// Ids count up in order of registration. That of a retired engine is never given out again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct EngineId(pub(super) usize);

/// What never changes about an engine.
#[derive(Debug, Clone, Default)]
pub(crate) struct EngineDescription {
    pub model: String,
    /// The device's name in warnings and errors.
    pub device: String,
    /// The bytes that it counts for in the budget, which they must not exceed.
    pub memory: u64,
    /// The jobs that it runs at once.
    pub slots: usize,
    /// The hardware that it computes on. Engines with a unit in common take turns.
    pub units: Vec<String>,
    /// The accelerators in whose memory it keeps something while it is loaded.
    pub accelerators: Vec<String>,
    /// What it must have to itself while it is loaded.
    pub exclusive: Vec<String>,
}

/// The engine that evaluates a job's prompt, and the one that generates its reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Route {
    pub prefill: EngineId,
    pub decode: EngineId,
}

impl Route {
    pub(crate) fn whole(engine: EngineId) -> Self {
        Self { prefill: engine, decode: engine }
    }

    pub(crate) fn is_split(self) -> bool {
        self.prefill != self.decode
    }

    pub(crate) fn engines(self) -> [EngineId; 2] {
        [self.prefill, self.decode]
    }

    pub(super) fn uses(self, engine: EngineId) -> bool {
        self.engines().contains(&engine)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum State {
    Unloaded,
    Loading,
    Ready,
    Unloading,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Status {
    pub state: State,
    pub running: usize,
    /// Jobs in the queue, and those that wait in the engine for room in its cache.
    pub waiting: usize,
}

/// How an engine's process ended.
#[derive(Debug, Clone)]
pub(crate) struct Exit {
    pub cause: String,
    /// Whether it crashed, was killed or hung at work, which may not happen again. A refusal would.
    pub has_died: bool,
}

impl Exit {
    pub(crate) fn refusal(cause: String) -> Self {
        Self { cause, has_died: false }
    }

    pub(crate) fn death(cause: String) -> Self {
        Self { cause, has_died: true }
    }

    /// llama.cpp has no code for a failed allocation, so this looks for the words that its backends use.
    pub(super) fn is_out_of_memory(&self) -> bool {
        const WORDS: [&str; 5] = [
            "failed to allocate",
            "unable to allocate",
            "alloc failed",
            "out of memory",
            "OutOfDeviceMemory",
        ];
        WORDS.iter().any(|words| self.cause.contains(words))
    }
}
