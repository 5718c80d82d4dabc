//! What a role may see.

use std::ffi::CStr;

use pgrx::pg_sys;

/// A superuser has the privileges of every role.
pub fn may_see_paths() -> bool {
    // SAFETY: called in a transaction, on the backend's one thread.
    unsafe { pg_sys::has_privs_of_role(pg_sys::GetUserId(), pg_sys::get_role_oid(c"pg_monitor".as_ptr(), false)) }
}

pub fn may_see_authors() -> bool {
    // SAFETY: a plain value of this backend.
    may_read(unsafe { pg_sys::GetUserId() }, c"holders")
}

/// A sentence for the session's own role, unless that would send it to a view that it may not read.
pub fn pointer_to(view: &CStr, sentence: &'static str) -> &'static str {
    // SAFETY: as above.
    if may_read(unsafe { pg_sys::GetOuterUserId() }, view) { sentence } else { "" }
}

fn may_read(role: pg_sys::Oid, view: &CStr) -> bool {
    // SAFETY: called in a transaction, on the backend's one thread.
    unsafe {
        let view = pg_sys::get_relname_relid(view.as_ptr(), pg_sys::get_namespace_oid(c"gpu_config".as_ptr(), true));
        view != pg_sys::InvalidOid
            && pg_sys::pg_class_aclcheck(view, role, pg_sys::ACL_SELECT as _) == pg_sys::AclResult::ACLCHECK_OK
    }
}
