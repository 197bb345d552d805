// Package mishaps tests that every answer of a store is right or is an error, whatever
// happens to its clock, its disk and its files, and that only a mishap causes an error.
//
// Each seeded sequence mixes the features of the public API with mishaps on a simulated
// disk, and compares the answers with a model. A sequence that fails is shortened and
// printed. To add a feature, write a method of world and list it in operations.
package mishaps
