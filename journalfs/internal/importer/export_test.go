package importer

// ReadRows lets tests read a file without a journal.
var ReadRows = readRows
