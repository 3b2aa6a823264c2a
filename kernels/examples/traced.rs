//! Our side of `benches/arm`: runs the matmuls that its arguments name, with a call of `mark` around each.
//!
//! The first argument is an instruction set. Each of the others is `FORMAT,ROWS,COLUMNS,TOKENS`.

use std::{env, hint::black_box};

use snapserve_kernels::{Executor, Isa, Matmul, Packing, Quant, sample::MatmulSample};

#[inline(never)]
#[unsafe(no_mangle)]
extern "C" fn mark() {
    black_box("mark");
}

fn main() {
    let arguments = Vec::from_iter(env::args().skip(1));
    let isa = Isa::available().into_iter().find(|isa| isa.name() == arguments[0]).expect("the CPU has it");
    let executor = Executor::new(1, || {}).expect("it starts no thread");
    for case in &arguments[1..] {
        let (name, shape) = case.split_once(',').expect("a format and a shape");
        let quant = Quant::ALL.into_iter().find(|quant| quant.name() == name).expect("a known format");
        let shape = Vec::from_iter(shape.split(',').map(|number| number.parse().expect("a number")));
        let [rows, columns, tokens] = shape[..] else { panic!("a shape has three numbers") };

        let sample = MatmulSample::new(quant, rows, columns, tokens, 0);
        let packing = Packing::new(isa, quant, rows, columns).expect("the kernel covers it");
        let mut weights = vec![0; packing.bytes()];
        packing.pack(&sample.weights, &executor, &mut weights);
        let inputs = Vec::from_iter(sample.inputs.chunks(columns));
        let matmul = Matmul { packing, weights: &weights, inputs: &inputs, experts: None, biases: None };
        let mut output = vec![0.0; rows * tokens];
        // The first time allocates scratch memory.
        matmul.compute(&executor, &mut output);
        mark();
        matmul.compute(&executor, &mut output);
        mark();
    }
}
