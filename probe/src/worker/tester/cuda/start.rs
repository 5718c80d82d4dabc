//! Starts CUDA so that it sees only the devices of the test, and makes sure that they are the ones that were meant.

use std::env;
use std::ffi::c_int;
use std::path::Path;

use uuid::Uuid;

use super::errors::NO_DEVICE_HINT;
use super::library::Library;
use crate::device_test::job::TestJob;
use crate::device_test::result::TestError;
use crate::model::inventory::Inventory;
use crate::worker::tester::runtime::NONSENSE_HINT;

/// Gives the library, and CUDA's handle of each device.
pub fn on_devices(jobs: &[&TestJob]) -> Result<(Library, Vec<c_int>), TestError> {
    let selectors: Vec<&str> = jobs.iter().map(|job| job.selector.as_str()).collect();
    // SAFETY: the worker has one thread until the library is loaded.
    unsafe {
        // CUDA starts every device that it sees, so a bad one would fail the others. Many drivers also show a
        // process only one MIG instance.
        env::set_var("CUDA_VISIBLE_DEVICES", selectors.join(","));
        env::set_var("CUDA_DEVICE_ORDER", "PCI_BUS_ID");
        // Or it would keep the compiled kernels in the home folder.
        env::set_var("CUDA_CACHE_DISABLE", "1");
    }
    let library = Library::load(jobs[0].nvml_path.as_deref().and_then(Path::parent))?;
    let mut count = 0;
    // SAFETY, here and below: each pointer is to a live value of the type that the call writes.
    unsafe {
        library.cuInit(0)?;
        library.cuDeviceGetCount(&mut count)?;
    }
    if count < jobs.len() as c_int {
        return Err(TestError::failed("CUDA starts, but does not see the device", NO_DEVICE_HINT));
    }
    let mut handles = vec![0; jobs.len()];
    for ((ordinal, job), handle) in (0..).zip(jobs).zip(&mut handles) {
        unsafe { library.cuDeviceGet(handle, ordinal)? };
        check_identity(&library, *handle, &job.device)?;
    }
    Ok((library, handles))
}

fn check_identity(library: &Library, handle: c_int, device: &Inventory) -> Result<(), TestError> {
    // Drivers before R470 lack the newer call, and answer for a MIG instance with its GPU's UUID.
    let mut expected = Vec::new();
    for name in [&device.uuid, &device.parent_uuid].into_iter().flatten() {
        let digits = name.strip_prefix("GPU-").or(name.strip_prefix("MIG-"));
        expected.extend(digits.and_then(|digits| Uuid::parse_str(digits).ok()));
    }
    // Jetson's has no UUID that CUDA knows, and is the only GPU of its host.
    if expected.is_empty() {
        return Ok(());
    }
    let mut bytes = [0; 16];
    // SAFETY: both calls write 16 bytes.
    unsafe { library.cuDeviceGetUuid_v2(&mut bytes, handle).or_else(|_| library.cuDeviceGetUuid(&mut bytes, handle))? };
    let shown = Uuid::from_bytes(bytes);
    if !expected.contains(&shown) {
        return Err(TestError::failed(
            format!("CUDA shows another device in its place, with the UUID {shown}"),
            NONSENSE_HINT,
        ));
    }
    Ok(())
}
