//! Races our kernels against ggml's, so that an engine never uses one that loses on its machine.
//!
//! The operands fit in the cache and one thread computes. That takes some milliseconds, and a kernel
//! that wins so is at worst as bound by memory as ggml's.

use std::time::Instant;

use snapserve_kernels::{
    Isa, Kernel,
    sample::{AttentionSample, AttentionShape, MatmulSample},
};

use super::EngineError;
use crate::{
    shared::device::{CacheType, KernelChoice},
    worker::llama::{LlamaError, Operation, hook},
};

/// Selects the kernels for every model that this process loads from now on. Gives their names.
pub(crate) fn select_kernels(
    choice: &KernelChoice,
    cache_type: CacheType,
) -> Result<Vec<String>, EngineError> {
    let isa = Isa::available().into_iter().find(|isa| match choice {
        KernelChoice::Auto => true,
        KernelChoice::Off => false,
        KernelChoice::Forced(name) => name == isa.name(),
    });
    let (Some(isa), true) = (isa, hook::is_hooked()?) else { return Ok(Vec::new()) };
    let mut kernels = Kernel::all(isa);
    if *choice == KernelChoice::Auto {
        kernels = winners(kernels, |kernel| {
            heats(kernel, cache_type).iter().map(|heat| heat.run(isa, 4)).collect()
        })?;
    }
    let names = kernels.iter().map(|kernel| format!("{kernel} {}", isa.name())).collect();
    hook::select(Some(hook::Selection { isa, kernels }));
    Ok(names)
}

/// Weights have one layout for every size of batch, so a kernel is judged by all of its heats together.
fn winners(
    kernels: Vec<Kernel>,
    race: impl Fn(Kernel) -> Result<Vec<Times>, LlamaError>,
) -> Result<Vec<Kernel>, LlamaError> {
    let mut winners = Vec::new();
    for kernel in kernels {
        let speedup: f64 = race(kernel)?.iter().map(|times| times.ggml / times.ours).product();
        winners.extend((speedup > 1.0).then_some(kernel));
    }
    Ok(winners)
}

fn heats(kernel: Kernel, cache_type: CacheType) -> Vec<Heat> {
    let attention = |tokens, cells| {
        Heat::Attention(AttentionSample::new(
            AttentionShape::causal(tokens, cells, [4, 2, 128], cache_type),
            0,
        ))
    };
    match kernel {
        Kernel::Matmul(quant) => {
            [1, 32].map(|tokens| Heat::Matmul(MatmulSample::new(quant, 256, 1024, tokens, 0))).into()
        }
        Kernel::DecodeAttention => vec![attention(1, 256)],
        // ggml tiles only long batches, and the ends of cached prompts are short.
        Kernel::PromptAttention => vec![attention(16, 128), attention(64, 128)],
    }
}

enum Heat {
    Matmul(MatmulSample),
    Attention(AttentionSample),
}

/// The shortest of each, in seconds.
struct Times {
    ggml: f64,
    ours: f64,
}

impl Heat {
    fn run(&self, isa: Isa, repetitions: usize) -> Result<Times, LlamaError> {
        let shortest = |selection| {
            hook::select(selection);
            let mut operation = match self {
                Self::Matmul(sample) => Operation::matmul(sample, 1)?,
                Self::Attention(sample) => Operation::attention(sample, 1)?,
            };
            let time = |_| {
                let began = Instant::now();
                operation.run();
                began.elapsed().as_secs_f64()
            };
            Ok::<_, LlamaError>((0..repetitions).map(time).fold(f64::INFINITY, f64::min))
        };
        // They take turns, because a shared machine's speed changes from one moment to the next.
        (0..2).try_fold(Times { ggml: f64::INFINITY, ours: f64::INFINITY }, |best, _| {
            let selection = hook::Selection { isa, kernels: Kernel::all(isa) };
            Ok(Times {
                ggml: shortest(None)?.min(best.ggml),
                ours: shortest(Some(selection))?.min(best.ours),
            })
        })
    }
}

/// A Markdown table of each kernel's speed over ggml's, for `benches/kernels.rs`. It is no part of the API.
#[doc(hidden)]
pub fn kernel_table() -> anyhow::Result<String> {
    let mut heats = Vec::new();
    for (quant, tokens) in snapserve_kernels::Quant::ALL
        .into_iter()
        .flat_map(|quant| [1, 4, 16, 256].map(|tokens| (quant, tokens)))
    {
        let heat = Heat::Matmul(MatmulSample::new(quant, 1024, 1024, tokens, 0));
        heats.push((Kernel::Matmul(quant), format!("{tokens} by 1,024 by 1,024"), heat));
    }
    for (cache_type, heads) in CacheType::ALL
        .into_iter()
        .flat_map(|kind| [[15, 5, 64], [16, 8, 128], [4, 1, 256]].map(|heads| (kind, heads)))
    {
        for tokens in [1, 4, 256] {
            let heat = Heat::Attention(AttentionSample::new(
                AttentionShape::causal(tokens, 1024, heads, cache_type),
                0,
            ));
            let shape = format!(
                "{tokens} on 1,024 {} cells, {} over {} heads of {}",
                cache_type.name(),
                heads[0],
                heads[1],
                heads[2]
            );
            heats.push((Kernel::attention(tokens), shape, heat));
        }
    }
    let isas = Isa::available();
    let mut table = format!(
        "| Kernel | Tokens |{}\n|---|---|{}\n",
        String::from_iter(isas.iter().map(|isa| format!(" {} |", isa.name()))),
        "---|".repeat(isas.len())
    );
    for (kernel, shape, heat) in heats {
        table += &format!("| {kernel} | {shape} |");
        for &isa in &isas {
            let Times { ggml, ours } = heat.run(isa, 15)?;
            table += &format!(" {:.0} µs, {:.1}x |", ours * 1e6, ggml / ours);
        }
        table += "\n";
    }
    Ok(table)
}

#[cfg(test)]
mod tests {
    use super::*;
    use snapserve_kernels::Quant;

    #[test]
    fn a_kernel_that_loses_more_than_it_wins_is_left_out() {
        let kernels = vec![Kernel::Matmul(Quant::Q4_0), Kernel::Matmul(Quant::Q8_0), Kernel::DecodeAttention];
        let race = |kernel| {
            let ours: &[f64] = match kernel {
                Kernel::Matmul(Quant::Q4_0) => &[0.5, 1.2],
                Kernel::Matmul(_) => &[0.9, 2.0],
                _ => &[1.1],
            };
            Ok(ours.iter().map(|&ours| Times { ggml: 1.0, ours }).collect())
        };
        assert_eq!(winners(kernels, race).unwrap(), [Kernel::Matmul(Quant::Q4_0)]);
    }
}
