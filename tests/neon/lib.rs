#![allow(dead_code, unused_imports)]

#[path = "../../src/kernels/mod.rs"]
mod kernels;
#[path = "../../src/protocol/cpu.rs"]
mod protocol;

#[test]
fn the_kernels_run_as_neon() {
    assert_eq!(Vec::from_iter(kernels::Isa::available().into_iter().map(kernels::Isa::name)), ["neon"]);
}
