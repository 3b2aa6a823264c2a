//! Times each of our kernels against ggml's, on one thread and on operands that fit in the cache.

use std::time::Instant;

use snapserve_kernels::{
    CacheType, Isa, Kernel, Quant,
    sample::{AttentionSample, AttentionShape, MatmulSample, RecurrentSample, RecurrentShape},
};

use crate::worker::llama::{LlamaError, Operation, select_kernels};

/// A Markdown table of each kernel's time, and of its speed over ggml's. It is no part of the API.
///
/// A `thorough` table has every instruction set of this CPU and many shapes. The other has the best
/// instruction set, and one row for decoding and one for a prompt. The process must have no model loaded.
#[doc(hidden)]
pub fn kernel_table(thorough: bool) -> anyhow::Result<String> {
    let mut isas = Isa::available();
    if !thorough {
        isas.truncate(1);
    }
    let names = String::from_iter(isas.iter().map(|isa| format!(" {} |", isa.name())));
    let mut table = format!("| Kernel | Tokens |{names}\n|---|---|{}\n", "---|".repeat(isas.len()));
    for case in cases(thorough) {
        if !isas.iter().any(|&isa| Kernel::all(isa).contains(&case.kernel)) {
            continue;
        }
        table += &format!("| {} | {} |", case.kernel, case.shape);
        for &isa in &isas {
            let Times { ggml, ours } = case.run(isa, if thorough { 15 } else { 4 })?;
            table += &format!(" {:.0} µs, {:.1}x |", ours * 1e6, ggml / ours);
        }
        table += "\n";
    }
    Ok(table)
}

fn cases(thorough: bool) -> Vec<Case> {
    let mut cases = Vec::new();
    let batches: &[usize] = if thorough { &[1, 4, 16, 256] } else { &[1, 32] };
    for quant in Quant::ALL {
        cases.extend(batches.iter().map(|&tokens| Case::matmul(quant, tokens)));
    }
    for &tokens in batches {
        cases.push(Case::experts(tokens));
        cases.extend([Kernel::Convolution, Kernel::DeltaNet].map(|kernel| Case::recurrent(kernel, tokens)));
    }
    if !thorough {
        cases.extend([1, 32].map(|tokens| Case::attention(tokens, [4, 2, 128], CacheType::F16)));
        return cases;
    }
    for cache_type in CacheType::ALL {
        for heads in [[15, 5, 64], [16, 8, 128], [4, 1, 256]] {
            cases.extend([1, 4, 256].map(|tokens| Case::attention(tokens, heads, cache_type)));
        }
    }
    cases
}

/// One row of the table.
struct Case {
    kernel: Kernel,
    shape: String,
    operands: Operands,
}

enum Operands {
    Matmul(MatmulSample),
    Attention(AttentionSample),
    Recurrent(RecurrentSample),
}

/// The shortest time of each side, in seconds.
struct Times {
    ggml: f64,
    ours: f64,
}

impl Case {
    fn matmul(quant: Quant, tokens: usize) -> Self {
        Self {
            kernel: Kernel::Matmul(quant),
            shape: format!("{tokens} by 1,024 by 1,024"),
            operands: Operands::Matmul(MatmulSample::new(quant, 1024, 1024, tokens, 0)),
        }
    }

    fn experts(tokens: usize) -> Self {
        let sample = MatmulSample::new(Quant::Q4_0, 512, 1024, tokens, 0).with_experts(8, 2, true, 0);
        Self {
            kernel: Kernel::Experts,
            shape: format!("{tokens} by two of eight q4_0 experts of 512 by 1,024"),
            operands: Operands::Matmul(sample),
        }
    }

    fn recurrent(kernel: Kernel, tokens: usize) -> Self {
        let shape =
            RecurrentShape { sequences: 1, tokens, heads: 16, key_heads: 16, head_size: 128, snapshots: 1 };
        Self {
            kernel,
            shape: format!("{tokens} on 16 heads of 128"),
            operands: Operands::Recurrent(RecurrentSample::new(shape, 0)),
        }
    }

    fn attention(tokens: usize, [heads, kv_heads, size]: [usize; 3], cache_type: CacheType) -> Self {
        let shape = AttentionShape::causal(tokens, 1024, [heads, kv_heads, size], cache_type);
        Self {
            kernel: Kernel::attention(tokens),
            shape: format!(
                "{tokens} on 1,024 {} cells, {heads} over {kv_heads} heads of {size}",
                cache_type.name()
            ),
            operands: Operands::Attention(AttentionSample::new(shape, 0)),
        }
    }

    fn run(&self, isa: Isa, repetitions: usize) -> Result<Times, LlamaError> {
        let mut times = Times { ggml: f64::INFINITY, ours: f64::INFINITY };
        // The sides alternate, because a shared machine's speed changes from one moment to the next.
        for _ in 0..2 {
            times.ours = times.ours.min(self.shortest(Some(isa), repetitions)?);
            times.ggml = times.ggml.min(self.shortest(None, repetitions)?);
        }
        Ok(times)
    }

    fn shortest(&self, selection: Option<Isa>, repetitions: usize) -> Result<f64, LlamaError> {
        select_kernels(selection);
        let mut operation = match &self.operands {
            Operands::Matmul(sample) => Operation::matmul(sample, 1)?,
            Operands::Attention(sample) => Operation::attention(sample, 1)?,
            Operands::Recurrent(sample) if self.kernel == Kernel::Convolution => {
                Operation::convolution(sample, 1)?
            }
            Operands::Recurrent(sample) => Operation::delta_net(sample, 1)?,
        };
        let mut shortest = f64::INFINITY;
        for _ in 0..repetitions {
            let began = Instant::now();
            operation.run();
            shortest = shortest.min(began.elapsed().as_secs_f64());
        }
        Ok(shortest)
    }
}
