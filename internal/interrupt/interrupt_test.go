package interrupt

import (
	"context"
	"errors"
	"io"
	"testing"
)

func TestAwaitGivesTheResultOfTheWork(t *testing.T) {
	got, err := Await(t.Context(), func() (int, error) { return 7, io.EOF })
	if got != 7 || !errors.Is(err, io.EOF) {
		t.Errorf("got %d and %v", got, err)
	}
}

func TestAwaitLeavesWorkThatGoesOn(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	got, err := Await(ctx, func() (int, error) {
		cancel()
		<-t.Context().Done()
		return 7, nil
	})
	if got != 0 || !errors.Is(err, context.Canceled) {
		t.Errorf("got %d and %v", got, err)
	}
}
