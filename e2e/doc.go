// Package e2e tests the built command, as its users run it.
package e2e
