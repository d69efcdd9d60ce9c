//! The binary.

fn main() -> std::process::ExitCode {
    shturval_operator::main()
}
