"""Readers of TU data sets, tables of molecules and protein structures."""
