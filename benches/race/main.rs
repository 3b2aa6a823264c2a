//! Races snapserve against llama-server on one GGUF file, as a client on loopback sees them.
//!
//! `cargo bench --bench race -- MODEL.gguf --peer path/to/llama-server`

mod server;
mod workloads;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

use self::{server::Server, workloads::Workload};

const CONTEXT: &str = "8192";

#[derive(Parser)]
struct Race {
    model: PathBuf,
    /// llama-server, built for this CPU. It runs with and without flash attention, and its best counts
    /// [default: snapserve with --kernels off]
    #[arg(long)]
    peer: Option<PathBuf>,
    #[arg(long, default_value = env!("CARGO_BIN_EXE_snapserve"))]
    ours: PathBuf,
    #[arg(long, value_delimiter = ',', default_value = "prefill,decode,decode-2k,four-clients")]
    only: Vec<Workload>,
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// Cargo passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let race = Race::parse();
    let mut entrants: Vec<Box<dyn Fn() -> Result<Server>>> = Vec::new();
    let race = &race;
    match &race.peer {
        Some(peer) => entrants.extend(
            ["on", "off"].map(|flash| Box::new(move || Server::llama(peer, &race.model, flash)) as _),
        ),
        None => entrants.push(Box::new(|| Server::snapserve(&race.ours, &race.model, "off"))),
    }
    entrants.push(Box::new(|| Server::snapserve(&race.ours, &race.model, "auto")));

    println!(
        "| Workload | Peer | snapserve | Ratio | Peak memory, peer's least | snapserve's |\n|---|---|---|---|---|---|"
    );
    for &workload in &race.only {
        let (mut figures, mut peaks, mut bandwidths) =
            (vec![Vec::new(); entrants.len()], vec![0; entrants.len()], Vec::new());
        for _ in 0..race.rounds {
            // Each starts afresh, so that what one round leaves in a cache neither helps nor slows the next.
            for (index, start) in entrants.iter().enumerate() {
                let server = start()?;
                figures[index].push(workload.run(&server)?);
                peaks[index] = server.peak_memory().max(peaks[index]);
            }
            bandwidths.extend((workload == Workload::Decode).then(snapserve::memory_bandwidth));
        }
        let medians = Vec::from_iter(figures.into_iter().map(median));
        let ((ours, peers), (our_peak, peer_peaks)) =
            (medians.split_last().expect("we race"), peaks.split_last().expect("we race"));
        let (peer, peer_peak) =
            (peers.iter().copied().fold(0.0, f64::max), peer_peaks.iter().min().expect("a peer races"));
        println!(
            "| {workload:?} | {peer:.4} | {ours:.4} | {:.3}x | {} MiB | {} MiB |",
            ours / peer,
            peer_peak >> 20,
            our_peak >> 20
        );
        if !bandwidths.is_empty() {
            let (limit, used) = (median(bandwidths), ours * race.model.metadata()?.len() as f64);
            println!(
                "| Memory read, GB/s | {:.1} at most | {:.1} | {:.0}% | | |",
                limit / 1e9,
                used / 1e9,
                100.0 * used / limit
            );
        }
    }
    Ok(())
}

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}
