#[global_allocator]
static ALLOCATOR: probe::cli::Allocator = probe::cli::Allocator;

fn main() -> std::process::ExitCode {
    probe::cli::main()
}
