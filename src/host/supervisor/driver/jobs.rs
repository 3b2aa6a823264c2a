//! The driver's part in a job's life: placing it, moving it between engines, and falling back.

use std::{io, time::Instant};

use tempfile::{NamedTempFile, TempPath};

use super::Driver;
use crate::{
    host::{
        error::Error,
        scheduler::{EngineId, Route},
        supervisor::{ticket::Placement, timeline::Timeline},
    },
    shared::{
        ipc::Command,
        job::{Event, FinishReason, Handover, Job, JobId, Purpose, Stage},
    },
};

/// A job that kills every engine before it has started would otherwise go round for ever.
const MOST_SENDINGS: usize = 4;

/// A job, from its acceptance to its end.
pub(crate) struct Tracked {
    /// Kept, to be sent again if its engine dies before its client has seen anything.
    job: Job,
    routes: Vec<Route>,
    warnings: Vec<String>,
    timeline: Timeline,
    /// The job that it is to share a route with, for the sake of their one prompt.
    beside: Option<JobId>,
    route: Route,
    /// The engine that has it, or that it waits for.
    engine: EngineId,
    /// A split job's sequence. Dropping the path removes the file.
    file: Option<(Handover, TempPath)>,
    /// Whether it may yet be run again on a route that has failed it.
    may_retry: bool,
    /// How often an engine has been given it.
    sendings: usize,
}

impl Tracked {
    pub(crate) fn new(
        job: Job,
        mut routes: Vec<Route>,
        warnings: Vec<String>,
        timeline: Timeline,
        beside: Option<JobId>,
    ) -> Self {
        if !job.can_be_split() {
            routes.iter_mut().for_each(|route| route.prefill = route.decode);
        }
        Self {
            route: routes[0],
            engine: routes[0].prefill,
            file: None,
            sendings: 0,
            may_retry: job.purpose() == Purpose::Answer,
            job,
            routes,
            warnings,
            timeline,
            beside,
        }
    }

    pub(super) fn command(&mut self, id: JobId) -> Command {
        self.sendings += 1;
        let stage = match &self.file {
            None => Stage::Whole,
            Some((file, _)) if self.engine == self.route.prefill => Stage::Prefill(file.clone()),
            Some((file, _)) => Stage::Decode(file.clone()),
        };
        Command::Run(id, self.job.clone(), stage)
    }
}

impl Driver {
    pub(super) fn submit(&mut self, id: JobId, job: Tracked) -> Result<(), Error> {
        let shared = job.beside.and_then(|first| self.jobs.get(&first)).map(|first| first.route);
        let is_open = |route: &Route| {
            // A benchmark has had its place in the queue, as a hold.
            let has_place = job.job.purpose().is_bench() || self.scheduler.admits(route.prefill);
            has_place && shared.is_none_or(|shared| shared == *route)
        };
        let open: Vec<Route> = job.routes.iter().copied().filter(is_open).collect();
        if open.is_empty() {
            self.engines[job.engine].metrics.rejections.inc();
            return Err(Error::QueueFull(self.policy.max_queue));
        }
        self.place(id, job, &open);
        for engine in open.iter().flat_map(|route| route.engines()) {
            if self.placer.profile(engine).is_due_for_a_retry(Instant::now()) {
                self.scheduler.preload(engine);
            }
        }
        Ok(())
    }

    pub(super) fn cancel(&mut self, id: JobId) {
        if let Some(job) = self.jobs.remove(&id) {
            job.timeline.cancelled();
        }
        self.holds.remove(&id);
        self.placer.remove(id);
        if let Some(engine) = self.scheduler.remove(id) {
            self.engines[engine].command(Command::Cancel(id));
        }
    }

    pub(super) fn close(&mut self) {
        self.is_closed = true;
        for (id, job) in std::mem::take(&mut self.jobs) {
            job.timeline.failed(Error::Stopping);
            self.cancel(id);
        }
        for (_, reply) in std::mem::take(&mut self.holds) {
            _ = reply.send(Err(Error::Stopping));
        }
    }

    pub(super) fn handle_event(&mut self, engine: EngineId, id: JobId, event: Event) {
        // Events may still come for a job that was just cancelled.
        let Some(job) = self.jobs.get_mut(&id) else { return };
        match event {
            Event::Started => {
                job.timeline.started();
                self.scheduler.handle_started(engine, id);
            }
            Event::Recalled(tier) => job.timeline.recalled(tier),
            Event::Saved { cached_tokens, time } => {
                job.timeline.saved(cached_tokens, time);
                job.engine = job.route.decode;
                self.scheduler.remove(id);
                self.placer.handle_saved(id);
                self.enqueue(id);
            }
            Event::Restored { time } => job.timeline.restored(time),
            Event::NotMoved(cause) => {
                tracing::warn!("{}: {cause}", self.engines[engine].name());
                self.placer.handle_not_moved(engine);
                job.warnings.push(format!("a split was given up: {cause}"));
                let model = self.engines[engine].registration.model.clone();
                self.fall_back(id, |route| !route.is_split(), Some(Error::NotMoved { model, cause }));
            }
            Event::Token(text) => {
                job.file = None;
                job.timeline.token(text);
                self.placer.handle_token(id);
            }
            Event::Part(part) => job.timeline.part(part),
            Event::Output(output) => job.timeline.output(output),
            Event::Failed(cause) => {
                self.engines[engine].command(Command::Cancel(id));
                self.forget(id).timeline.failed(Error::FormatFailed(cause));
            }
            Event::Finished(completion) => {
                let is_typical =
                    job.job.purpose() == Purpose::Answer && completion.reason != FinishReason::Length;
                self.scheduler.handle_finished(engine);
                self.placer.handle_finished(engine, is_typical.then_some(completion.generated_tokens));
                self.engines[engine].store(self.placer.profile(engine).usual(), true);
                job.timeline.finished(completion);
                self.forget(id);
            }
        }
    }

    /// Finds other routes for the jobs that need a failed engine. Those in `failed` cannot wait for
    /// it to start again, unless it `has_died` and they have their one retry left.
    pub(super) fn abandon(&mut self, engine: EngineId, failed: &[JobId], error: &Error, has_died: bool) {
        let ids: Vec<JobId> =
            self.jobs.iter().filter(|(_, job)| job.engine == engine).map(|(&id, _)| id).collect();
        for id in ids {
            let job = &self.jobs[&id];
            let has_failed = failed.contains(&id) || job.sendings >= MOST_SENDINGS;
            let avoids = |route: &Route| !route.engines().contains(&engine);
            if has_failed
                && has_died
                && job.may_retry
                && !job.timeline.has_output()
                && !job.routes.iter().any(avoids)
            {
                let mut job = self.forget(id);
                job.may_retry = false;
                job.warnings.push(format!("the request was run again: {error}"));
                let routes = job.routes.clone();
                self.place(id, job, &routes);
            } else {
                self.fall_back(id, avoids, has_failed.then(|| error.clone()));
            }
        }
    }

    /// Places a job again on one of the routes that `works`, if its client has seen nothing of it.
    /// If there is none, it fails with the error, or without one is left as it is.
    fn fall_back(&mut self, id: JobId, works: impl Fn(&Route) -> bool, error: Option<Error>) {
        let job = &self.jobs[&id];
        let routes: Vec<Route> = job.routes.iter().copied().filter(works).collect();
        if !routes.is_empty() && !job.timeline.has_output() {
            let mut job = self.forget(id);
            self.engines[job.engine].metrics.fallbacks.inc();
            job.warnings.extend(self.passed_over(&job.routes));
            job.routes.clone_from(&routes);
            self.place(id, job, &routes);
        } else if let Some(error) = error {
            self.forget(id).timeline.failed(error);
        }
    }

    fn place(&mut self, id: JobId, mut job: Tracked, routes: &[Route]) {
        let route = self.placer.place(id, &job.job, routes, &self.scheduler, Instant::now());
        let [first, last] = route.engines().map(|engine| &self.engines[engine].registration);
        let device =
            if route.is_split() { format!("{}+{}", first.device, last.device) } else { last.device.clone() };
        let mut warnings = job.warnings.clone();
        if routes.len() > 1 {
            warnings.extend(self.passed_over(routes).filter(|warning| !job.warnings.contains(warning)));
        }
        let metrics =
            (job.job.purpose() == Purpose::Answer).then(|| self.metrics.engine(&last.model, &device));
        let lane = if first.spec.lane.is_cpu() { &last.spec.lane } else { &first.spec.lane }.clone();
        job.timeline.placed(Placement { model: last.model.clone(), device, route, lane, warnings }, metrics);

        match route.is_split().then(|| self.sequence_file()).transpose() {
            Ok(file) => (job.route, job.engine, job.file) = (route, route.prefill, file),
            Err(error) => {
                self.placer.remove(id);
                return job
                    .timeline
                    .failed(Error::NotMoved { model: last.model.clone(), cause: error.to_string() });
            }
        }
        self.jobs.insert(id, job);
        self.enqueue(id);
        if route.is_split() {
            self.scheduler.preload(route.decode);
        }
    }

    fn enqueue(&mut self, id: JobId) {
        let Tracked { job, engine, .. } = &self.jobs[&id];
        self.scheduler.submit(id, *engine);
        if job.purpose().is_bench() {
            self.scheduler.exempt(id);
        }
    }

    /// A warning for each engine of these routes that has failed.
    fn passed_over(&self, routes: &[Route]) -> impl Iterator<Item = String> {
        let engines = std::collections::BTreeSet::from_iter(routes.iter().flat_map(|route| route.engines()));
        let failed =
            engines.into_iter().filter(|&engine| self.placer.profile(engine).is_passed_over(Instant::now()));
        failed.map(|engine| &self.engines[engine]).map(|engine| {
            format!("`{}` was passed over because it failed: {}", engine.registration.device, engine.failure)
        })
    }

    fn sequence_file(&self) -> io::Result<(Handover, TempPath)> {
        std::fs::create_dir_all(&self.work_dir)?;
        let path = NamedTempFile::new_in(&self.work_dir)?.into_temp_path();
        Ok((Handover::new(path.to_path_buf()), path))
    }

    fn forget(&mut self, id: JobId) -> Tracked {
        self.scheduler.remove(id);
        self.placer.remove(id);
        self.jobs.remove(&id).expect("it is tracked")
    }
}
