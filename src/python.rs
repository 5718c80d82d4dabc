//! Python copies the environment when it starts, and PyTorch and child processes read that copy.

use std::ffi::{CStr, CString, c_char, c_int, c_void};

use nix::libc::{RTLD_DEFAULT, dlsym};

/// Does nothing unless Python runs in this backend. The server makes the symbols of PL/Python's library global.
pub fn set_variable(name: &str, value: Option<&str>) {
    // As numbers, so that no text becomes code.
    let text = |text: &str| format!("bytearray({:?}).decode()", text.as_bytes());
    let statement = match value {
        Some(value) => format!("__import__('os').environ[{}] = {}", text(name), text(value)),
        None => format!("__import__('os').environ.pop({}, None)", text(name)),
    };
    run(&CString::new(statement).unwrap_or_default());
}

fn run(statement: &CStr) -> Option<()> {
    // SAFETY: each symbol is given its type in Python's stable C API, and the interpreter's lock is held for the call.
    unsafe {
        let is_initialized: extern "C" fn() -> c_int = symbol(c"Py_IsInitialized")?;
        let lock: extern "C" fn() -> c_int = symbol(c"PyGILState_Ensure")?;
        let unlock: extern "C" fn(c_int) = symbol(c"PyGILState_Release")?;
        let run_string: extern "C" fn(*const c_char) -> c_int = symbol(c"PyRun_SimpleString")?;
        if is_initialized() != 0 {
            let state = lock();
            run_string(statement.as_ptr());
            unlock(state);
        }
    }
    Some(())
}

/// `F` must be the type of that function.
unsafe fn symbol<F>(name: &CStr) -> Option<F> {
    // SAFETY: an optional function is a pointer that may be null.
    unsafe { std::mem::transmute_copy::<*mut c_void, Option<F>>(&dlsym(RTLD_DEFAULT, name.as_ptr())) }
}
