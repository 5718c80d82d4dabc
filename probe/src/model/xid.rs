//! The classes of Xid, which follow the actions in NVIDIA's catalogue. The checks and the burn-in both judge by this.

pub const RESET: &str = "If it has not been reset since, stop the work on it and reset it ({reset}). \
                     If the error comes back, have the device replaced.";

pub struct Class {
    pub name: &'static str,
    pub hint: &'static str,
}

/// Nothing, for an application's own fault and for a notice that calls for no action.
pub fn class(code: u32, is_marked_nonfatal: bool) -> Option<Class> {
    let (name, hint) = match code {
        // An application's fault, or an error of an engine for which the catalogue says to restart the application.
        8 | 11 | 13 | 25 | 31 | 32 | 39..=41 | 60 | 68..=72 | 75..=77 | 80 | 82..=86 | 88 | 89 | 96..=105 => {
            return None;
        }
        126..=135 | 139 => return None,
        // Notices.
        37 | 38 | 43..=45 | 63 | 66 | 67 | 92 | 93 | 106 | 107 | 121 | 137 | 141 | 152..=154 => return None,
        157 | 160..=164 => return None,
        144..=150 if is_marked_nonfatal => return None,

        48 | 64 | 95 | 140 | 156 | 168 | 171 | 172 => ("memory", RESET),
        94 => (
            "contained memory error",
            "Restart the application that it hit. If it comes back, reset the GPU ({reset}).",
        ),
        46 | 62 | 109 | 110 | 119 | 120 | 143 | 151 | 158 | 169 => ("firmware or hang", RESET),
        79 | 167 => (
            "bus",
            "The card fell off the bus. Unless a reboot has brought it back since, power cycle the host. If it falls \
             off again, reseat it.",
        ),
        54 => ("power", "Shut the host down, and check the card's power cables."),
        165 => ("power smoothing", "Its power-smoothing circuit is worn out. It still computes; tell its vendor."),
        74 | 136 | 144..=150 | 155 | 166 | 170 => ("NVLink", RESET),
        _ => ("other", "Look the code up in NVIDIA's Xid catalogue."),
    };
    Some(Class { name, hint })
}

/// The catalogue's action is a reset or a reboot. That is so for 109 too, but a job can cause it by itself. For 74, 147,
/// 148 and 149 the action depends on registers, and may be none.
pub fn calls_for_a_reset(code: u32, is_marked_nonfatal: bool) -> bool {
    matches!(code, 46 | 48 | 62 | 64 | 79 | 95 | 110 | 119 | 120 | 136 | 140 | 143 | 151 | 155 | 156 | 158)
        || (matches!(code, 144..=146 | 150) && !is_marked_nonfatal)
}
