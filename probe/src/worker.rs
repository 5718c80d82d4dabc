//! The code that talks to drivers. It runs only in a worker process, and streams what it learns so
//! that a hang or a crash keeps what was read.

pub mod amd;
pub mod nvidia;
pub mod protocol;
pub mod tester;

mod ascend;
mod driver_files;
mod generic;
mod parallel;
mod rbln;
mod tool;
mod vendor_files;

use protocol::{Plan, Sink};

use crate::family::Reader;

pub fn read(plan: &Plan, sink: &Sink) {
    match plan.family.reader {
        Reader::Nvidia => nvidia::read(plan, sink),
        Reader::Amd => sink.done(amd::read(plan, sink)),
        Reader::Rebellions => sink.done(rbln::read(plan, sink)),
        Reader::Gaudi => sink.done(generic::read(plan, sink, vendor_files::gaudi)),
        Reader::Ascend => sink.done(ascend::read(plan, sink)),
        Reader::Furiosa => sink.done(generic::read(plan, sink, vendor_files::furiosa)),
        Reader::Tenstorrent => sink.done(generic::read(plan, sink, vendor_files::tenstorrent)),
        Reader::Mobilint => sink.done(generic::read(plan, sink, vendor_files::mobilint)),
        Reader::Generic => sink.done(generic::read(plan, sink, vendor_files::none)),
    }
}
