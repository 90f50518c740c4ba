//! What the program asked for, in as much detail as the checks need.

/// Which family of functions allocated a block, or is freeing it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Malloc,
    New,
    NewArray,
}

#[derive(Clone, Copy)]
pub struct Request {
    pub size: usize,
    /// A power of two, or 0 if the caller named none.
    pub alignment: usize,
    pub zeroed: bool,
    pub form: Form,
}

/// A function that frees, and the size that it was told.
#[derive(Clone, Copy)]
pub enum Call {
    Free,
    Realloc,
    Delete(Option<usize>),
    DeleteArray(Option<usize>),
}

impl Form {
    pub(super) fn allocator(self) -> &'static str {
        match self {
            Self::Malloc => "malloc",
            Self::New => "new",
            Self::NewArray => "new[]",
        }
    }
}

impl Call {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Free => "free",
            Self::Realloc => "realloc",
            Self::Delete(_) => "delete",
            Self::DeleteArray(_) => "delete[]",
        }
    }

    pub(super) fn form(self) -> Form {
        match self {
            Self::Free | Self::Realloc => Form::Malloc,
            Self::Delete(_) => Form::New,
            Self::DeleteArray(_) => Form::NewArray,
        }
    }

    pub(super) fn size(self) -> Option<usize> {
        match self {
            Self::Delete(size) | Self::DeleteArray(size) => size,
            Self::Free | Self::Realloc => None,
        }
    }
}
