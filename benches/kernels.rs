//! Each kernel against ggml's own, on one thread: `cargo bench --bench kernels`.

fn main() -> anyhow::Result<()> {
    print!("{}", snapserve::kernel_table(true)?);
    Ok(())
}
