// Package property holds tests of what must be true of every diagnosis, on random variations of the recorded cases.
package property
