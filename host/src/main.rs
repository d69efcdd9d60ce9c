//! The binary.

/// The system's allocator keeps what the parsing of large charts has used, which is most of the memory at rest.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    shturval_operator::main()
}
