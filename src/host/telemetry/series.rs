//! Names and registers series.

use prometheus::{
    GaugeVec, Histogram, HistogramOpts, IntCounter, IntCounterVec, Opts, Registry, core::Collector,
};

#[derive(Clone)]
pub(super) struct Series {
    pub registry: Registry,
    prefix: String,
    labels: Vec<(&'static str, String)>,
}

impl Series {
    /// In a registry of their own.
    pub(super) fn new(prefix: &str) -> Self {
        Self { registry: Registry::new(), prefix: prefix.into(), labels: Vec::new() }
    }

    /// This series, with one more label.
    pub(super) fn with(&self, label: &'static str, value: &str) -> Self {
        let mut series = self.clone();
        series.labels.push((label, value.into()));
        series
    }

    pub(super) fn counter(&self, name: &str, help: &str) -> IntCounter {
        self.register(IntCounter::with_opts(self.options(name, help)))
    }

    pub(super) fn counters(&self, name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
        self.register(IntCounterVec::new(self.options(name, help), labels))
    }

    pub(super) fn gauges(&self, name: &str, help: &str, labels: &[&str]) -> GaugeVec {
        self.register(GaugeVec::new(self.options(name, help), labels))
    }

    pub(super) fn histogram(&self, name: &str, help: &str, buckets: &[f64]) -> Histogram {
        self.register(Histogram::with_opts(
            HistogramOpts::from(self.options(name, help)).buckets(buckets.into()),
        ))
    }

    fn options(&self, name: &str, help: &str) -> Opts {
        let options = Opts::new(format!("{}{name}", self.prefix), help);
        self.labels.iter().fold(options, |options, (label, value)| options.const_label(*label, value))
    }

    fn register<C: Collector + Clone + 'static>(&self, collector: prometheus::Result<C>) -> C {
        let collector = collector.expect("the name is valid");
        self.registry.register(Box::new(collector.clone())).expect("each series is registered once");
        collector
    }
}
