#[global_allocator]
static ALLOCATOR: probe::internal::Allocator = probe::internal::Allocator;

fn main() -> std::process::ExitCode {
    probe::internal::main()
}
