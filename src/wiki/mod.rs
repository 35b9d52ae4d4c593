//! The wiki module.
