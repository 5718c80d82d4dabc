//! Keeps the settings that are paths out of a report that anyone may read.

use std::path::Path;

use super::definitions::DEFINITIONS;
use super::values::{Values, unquote};
use crate::model::problem::HostStatus;
use crate::model::report::Report;

/// Each path, with the text that stands in for it. The longest comes first.
#[derive(Default)]
pub struct PrivatePaths(Vec<(String, String)>);

impl PrivatePaths {
    pub fn of(typed: &Values) -> PrivatePaths {
        let mut paths = Vec::new();
        for setting in DEFINITIONS.iter().filter(|setting| setting.is_path()) {
            let Some(path) = typed.get(setting.name).map(|value| unquote(value).trim_end_matches('/')) else {
                continue;
            };
            paths.push((path.to_string(), format!("<{}>", setting.name)));
            // libcuda is looked for beside NVML.
            if let Some(folder) = Path::new(path).parent().filter(|_| Path::new(path).is_file()) {
                paths.push((folder.display().to_string(), format!("<folder of {}>", setting.name)));
            }
        }
        paths.retain(|(path, _)| path.len() > 1);
        paths.sort_by_key(|(path, _)| std::cmp::Reverse(path.len()));
        PrivatePaths(paths)
    }

    fn hide(&self, text: &mut String) {
        for (path, stand_in) in &self.0 {
            *text = text.replace(path, stand_in);
        }
    }

    /// In every text that can quote an error. A path that is refused stays, as the DBA must see the mistake.
    pub fn hide_in(&self, report: &mut Report) {
        if report.status == HostStatus::BadSetting {
            return;
        }
        let mut texts: Vec<&mut String> = Vec::new();
        texts.extend(report.drivers.iter_mut().map(|driver| &mut driver.read_from));
        texts.extend(
            report
                .devices
                .iter_mut()
                .flat_map(|device| [&mut device.detail, &mut device.cause, &mut device.hint])
                .flatten(),
        );
        texts.extend(
            report
                .problems
                .iter_mut()
                .flat_map(|problem| [&mut problem.observed, &mut problem.detail, &mut problem.hint]),
        );
        texts.extend(report.checks.iter_mut().flat_map(|result| [&mut result.observed, &mut result.hint]).flatten());
        texts.extend(report.outcomes.iter_mut().flat_map(|group| [&mut group.observed, &mut group.hint]).flatten());
        texts.extend(report.tests.iter_mut().flat_map(|row| &mut row.detail));
        texts.extend(
            report.reply.iter_mut().flat_map(|reply| [Some(&mut reply.message), reply.hint.as_mut()]).flatten(),
        );
        for text in texts {
            self.hide(text);
        }
    }
}
