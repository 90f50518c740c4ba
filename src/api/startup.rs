//! What happens when the library is loaded. Allocation works before that, with the default options.

use crate::{heap, options};

#[used]
#[unsafe(link_section = ".init_array")]
pub static CONSTRUCTOR: extern "C" fn() = start;

extern "C" fn start() {
    options::load(&[]);
    heap::install_fork_handlers();
}
