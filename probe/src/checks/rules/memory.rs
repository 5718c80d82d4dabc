//! Limits on memory errors. They are those of NVIDIA's DCGM and of Azure's node checks.

use super::simple::count;
use crate::checks::definition::{Judged, Subject, Verdict};
use crate::model::limits::CORRECTABLE_ERRORS;
use crate::model::problem::Outcome;

const CORRECTABLE_SRAM_ERRORS: u64 = 10_000;
/// NVIDIA's table of retired pages holds 64.
const RETIRED_PAGES: u64 = 63;
const REMAPPED_ROWS: u64 = 512;

pub fn correctable_errors(on: &Subject) -> Judged {
    let in_sram = count(&on.signals.correctable_sram_errors, CORRECTABLE_SRAM_ERRORS, "correctable SRAM errors");
    if in_sram.as_ref().is_ok_and(|verdict| verdict.outcome == Outcome::Failed) {
        return in_sram;
    }
    let in_all = count(&on.signals.correctable_errors, CORRECTABLE_ERRORS, "correctable ECC errors")?;
    if in_all.outcome == Outcome::Passed {
        on.signals.correctable_sram_errors.get_if_present()?;
    }
    Ok(in_all)
}

pub fn retired_pages(on: &Subject) -> Judged {
    on.signals.retired_pages.get()?;
    let limit = on.signals.retired_page_limit.get_if_present()?.unwrap_or(&RETIRED_PAGES);
    count(&on.signals.retired_pages, *limit, "retired memory pages")
}

pub fn remapped_rows(on: &Subject) -> Judged {
    count(&on.signals.remapped_rows, REMAPPED_ROWS, "memory rows remapped for uncorrectable errors")
}

pub fn ecc_mode(on: &Subject) -> Judged {
    let mode = on.signals.ecc_mode.get()?;
    if mode.is_on {
        return Ok(Verdict::passed("on"));
    }
    // These come with it off, and a vGPU's mode is its host's to set.
    let is_for_a_desk = on.name_has_any(&["GEFORCE", "RTX", "QUADRO", "TITAN"]) && !on.name_has_any(&["SERVER"]);
    if is_for_a_desk || on.signals.is_vgpu {
        return Ok(Verdict::new(Outcome::NotApplicable, "it is off, as is usual for this kind of device"));
    }
    let verdict = Verdict::failed("ECC is off, so memory errors go unnoticed");
    Ok(if mode.will_be_on { verdict.with_hint("ECC is set to come on. Reboot the host.") } else { verdict })
}
