//! The environment variables that this session has changed, and how to put them back.

use std::cell::RefCell;
use std::collections::BTreeMap;

use gpu_probe::visibility::choice::Assignment;
use gpu_probe::visibility::{self, Environment, SERVER_VALUES, own_environment};

use crate::{parallel, python};

#[derive(Default)]
struct Session {
    /// By the main variable of the family that they were made for. NVIDIA and MetaX share one.
    choices: BTreeMap<&'static str, Vec<Assignment>>,
    /// Of each variable that has been changed.
    server_values: BTreeMap<&'static str, Option<String>>,
}

thread_local! {
    static SESSION: RefCell<Session> = RefCell::default();
}

/// Replaces the earlier choice for a main variable. With no assignments, it only undoes that choice.
pub fn choose(variable: &'static str, assignments: Vec<Assignment>, server: Environment) {
    SESSION.with_borrow_mut(|session| {
        let earlier = session.choices.insert(variable, assignments.clone()).unwrap_or_default();
        let mut affected = vec![variable];
        affected.extend(earlier.iter().chain(&assignments).map(|(name, _)| *name));
        for name in affected {
            session.server_values.insert(name, server(name));
            write(name, session.chosen_value(name).or_else(|| server(name)));
        }
    });
    write(SERVER_VALUES, Some(visibility::server_values(&with_changed(Vec::new()), server)));
    parallel::pass_on(
        &with_changed(vec![SERVER_VALUES]).into_iter().map(|name| (name, own_environment(name))).collect(),
    );
}

impl Session {
    /// A choice for the variable itself comes before what another family's choice did to it.
    fn chosen_value(&self, name: &str) -> Option<String> {
        let mut assignments = self.choices.get(name).into_iter().chain(self.choices.values()).flatten();
        assignments.find(|(assigned, _)| *assigned == name).map(|(_, value)| value.clone())
    }
}

/// These names, and those of the variables that have been changed.
pub fn with_changed(mut names: Vec<&'static str>) -> Vec<&'static str> {
    SESSION.with_borrow(|session| names.extend(session.server_values.keys()));
    names
}

/// Undoes the choice for a main variable.
pub fn restore(variable: &'static str) {
    let server_values = SESSION.with_borrow(|session| session.server_values.clone());
    choose(variable, Vec::new(), &|name| server_values.get(name).cloned().flatten());
}

pub fn restore_all_but(kept: Option<&'static str>) {
    if kept.is_some() {
        let chosen = SESSION.with_borrow(|session| Vec::from_iter(session.choices.keys().copied()));
        chosen.into_iter().filter(|&variable| Some(variable) != kept).for_each(restore);
        return;
    }
    for (name, value) in SESSION.take().server_values {
        write(name, value);
    }
    write(SERVER_VALUES, None);
    parallel::pass_on(&BTreeMap::new());
}

fn write(name: &str, value: Option<String>) {
    python::set_variable(name, value.as_deref());
    // SAFETY: the server itself calls setenv in backends, which run SQL on one thread.
    match value {
        Some(value) => unsafe { std::env::set_var(name, value) },
        None => unsafe { std::env::remove_var(name) },
    }
}
