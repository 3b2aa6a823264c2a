//! The `snapserve` binary.

fn main() -> std::process::ExitCode {
    snapserve::main()
}
