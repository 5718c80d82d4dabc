//! NVIDIA's runtime, through the driver's own library. No toolkit is needed, as the driver compiles the kernels.

mod context;
mod errors;
mod kernels;
mod library;
mod start;

pub use context::Context;
