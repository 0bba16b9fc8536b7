//go:build bench

// Command bench measures Signet beside a baseline for each case, on a real control plane, and prints the ratios. It
// reads /proc, so it needs Linux. README.md has the method and the results.
package main
