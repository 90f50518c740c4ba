//! Every route to running on tidemalloc, taken as a user would: from a copy outside the checkout.

mod cmake;
mod command;
mod doctor;
mod install;
mod package;
mod rust;
mod support;
