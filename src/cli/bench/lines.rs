//! What a benchmark prints, and its table. Programs read geniex-bench's lines, so those keep their form.

use std::io::{self, Write};

use bytesize::ByteSize;

use crate::{
    cli::markdown::{escape, row},
    host::service::bench::{BenchActivity, BenchReport, BenchSummary, LogitsReport, Spread, Subject},
};

/// Keeps a user's or a model's text on its line, and from steering the terminal.
pub(super) fn plain(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\t', " ")
}

pub(super) fn activity(activity: BenchActivity) {
    if let BenchActivity::Cooling { temperature_c } = activity {
        let at = temperature_c.map(|celsius| format!(" from {celsius:.0} °C")).unwrap_or_default();
        eprintln!("[info] waiting for the machine to cool{at}");
    }
}

fn opening(Subject { cell_id, plugin, device, device_id, .. }: &Subject, ngl: i32) -> String {
    let id = device_id.as_ref().map(|id| format!("(id={id})")).unwrap_or_default();
    format!("[ok  ] {}  plugin={plugin} device={device}{id} ngl={ngl}", plain(cell_id))
}

pub(super) fn logits(report: &LogitsReport) -> io::Result<()> {
    let LogitsReport { n_rows, vocab_size, top_n, .. } = report;
    let cut = if report.truncated_to_top_n { " (rows truncated to top_n)" } else { "" };
    let opening = opening(&report.subject, report.n_gpu_layers);
    writeln!(io::stdout(), "{opening} logits n_rows={n_rows} vocab={vocab_size} top_n={top_n}{cut}")
}

pub(super) fn speed(report: &BenchReport, with_text: bool) -> io::Result<()> {
    let BenchReport { agg, runs, .. } = report;
    let mut out = io::stdout();
    for run in runs.iter().filter(|run| run.draft_n > 0) {
        let accepted = run.draft_n_accepted;
        let drafted = run.draft_n;
        let rate = accepted as f64 / drafted as f64;
        eprintln!("[spec] draft acceptance = {rate:.5} ({accepted} accepted / {drafted} generated)");
    }
    for line in runs[0].text.lines().filter(|_| with_text) {
        writeln!(out, "[gen ] {}", plain(line))?;
    }
    let [ttft, prefill, decode] =
        [&agg.ttft_ms, &agg.prefill_tps, &agg.decode_tps].map(|spread| spread.median);
    let opening = opening(&report.subject, report.params.n_gpu_layers);
    let tokens = agg.gen_tokens.median;
    writeln!(
        out,
        "{opening} ttft={ttft:.1}ms prefill={prefill:.1}tps decode={decode:.1}tps gen={tokens:.0} tok"
    )?;

    if let Some((tokens, rate)) = runs[0].padded_prompt_tokens.zip(agg.padded_prefill_tps.as_ref()) {
        let own = runs[0].prompt_tokens;
        eprintln!(
            "[info] {own} prompt tokens are padded to {tokens}, which would make {:.1}tps",
            rate.median
        );
    }
    if let Some(memory) = &report.memory
        && let Some(share) = memory.decode_share.filter(|&share| share > 0.0)
    {
        let bandwidth = memory.bandwidth_gbps;
        if share <= 1.0 {
            eprintln!("[info] decode uses {:.0}% of the memory's {bandwidth:.1} GB/s", 100.0 * share);
        } else {
            eprintln!(
                "[info] decode reads faster than the memory's {bandwidth:.1} GB/s: the weights fit the CPU's \
                 caches, or the machine was busy when the memory was measured"
            );
        }
    }
    for (phase, energy) in
        [("prefill", &agg.prefill_joules_per_token), ("decode", &agg.decode_joules_per_token)]
    {
        if let Some((energy, sensor)) = energy.as_ref().zip(runs[0].energy_sensor) {
            eprintln!("[info] {phase} takes {:.1} mJ a token ({sensor})", 1e3 * energy.median);
        }
    }
    warn(&report.warnings);
    Ok(())
}

fn advice(summary: &BenchSummary) -> impl Iterator<Item = String> {
    let winners = [("prefill", &summary.recommendation.prefill), ("decode", &summary.recommendation.decode)];
    winners.into_iter().filter_map(|(phase, winner)| {
        let winner = winner.as_ref()?;
        let model = &winner.model;
        let device = &winner.device;
        let threads = winner.n_threads;
        Some(format!(
            "{phase}: {} ({model} on {device}, threads={threads}) at {:.1}tps",
            winner.cell_id, winner.tps
        ))
    })
}

pub(super) fn summary(summary: &BenchSummary) -> io::Result<()> {
    warn(&summary.warnings);
    advice(summary).try_for_each(|line| writeln!(io::stdout(), "[best] {}", plain(&line)))
}

/// `failures` are whole sentences.
pub(super) fn table(reports: &[BenchReport], failures: &[String]) -> String {
    let mut lines = vec![
        "| Model | Size | Backend | Device | ngl | Test | TTFT (ms) | Media enc (ms) | Prefill (tok/s) | Decode (tok/s) |".into(),
        "|---|--:|---|---|--:|---|--:|--:|--:|--:|".into(),
    ];
    let spread = |spread: &Spread| format!("{:.1} ± {:.1}", spread.median, spread.stdev);
    let threads = |report: &BenchReport| (report.params.n_threads_batch, report.params.n_threads);
    let threads_vary = reports.iter().any(|report| threads(report) != threads(&reports[0]));
    for BenchReport { subject, params, agg, model, model_size_bytes, .. } in reports {
        let mut test = format!("pp{}+tg{}", params.n_prompt, params.n_gen);
        test.extend((params.n_depth > 0).then(|| format!(" @d{}", params.n_depth)));
        test.extend((params.concurrency > 1).then(|| format!(" x{}", params.concurrency)));
        if params.n_threads != params.n_threads_batch {
            test += &format!(" t{}+{}", params.n_threads_batch, params.n_threads);
        } else if threads_vary {
            test += &format!(" t{}", params.n_threads);
        }
        lines.push(row([
            escape(model),
            ByteSize(*model_size_bytes).to_string(),
            subject.plugin.into(),
            escape(&subject.device),
            params.n_gpu_layers.to_string(),
            test,
            spread(&agg.ttft_ms),
            format!("{:.1}", agg.media_ms.median),
            spread(&agg.prefill_tps),
            spread(&agg.decode_tps),
        ]));
    }
    let summary = BenchSummary::of(reports);
    let best = advice(&summary).filter(|_| reports.len() > 1).map(|line| format!("Best for {line}"));
    let own = reports.iter().flat_map(|report| {
        report.warnings.iter().map(|warning| format!("{}: {warning}", report.subject.cell_id))
    });
    let warnings = own.chain(summary.warnings.clone()).map(|warning| format!("Warning: {warning}"));
    let notes = best.chain(warnings).chain(failures.iter().map(|failure| format!("Failed: {failure}")));
    lines.extend(notes.map(|note| format!("\n{}", escape(&note))));
    lines.join("\n") + "\n"
}

fn warn(warnings: &[String]) {
    for warning in warnings {
        eprintln!("[warn] {}", plain(warning));
    }
}
