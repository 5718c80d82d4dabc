//! The floor for `gpu-probe list nvidia`: the same NVML calls, and nothing else.

use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;

fn main() -> Result<(), NvmlError> {
    let nvml = Nvml::builder().lib_path(&std::env::args_os().nth(1).expect("the library's path")).init()?;
    nvml.sys_driver_version()?;
    for index in 0..nvml.device_count()? {
        let gpu = nvml.device_by_index(index)?;
        let _ = (gpu.pci_info(), gpu.minor_number(), gpu.cuda_compute_capability(), gpu.mig_mode());
        println!("GPU {index}: {} (UUID: {})", gpu.name()?, gpu.uuid()?);
    }
    Ok(())
}
