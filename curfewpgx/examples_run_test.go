package curfewpgx_test

import (
	"testing"

	"github.com/curfew-go/curfew/internal/adaptertest"
)

func TestExamples(t *testing.T) {
	d := newDatabase(t)
	d.exec(`CREATE TABLE accounts (id text, balance int);
		INSERT INTO accounts VALUES ('savings', 500), ('current', 100), ('rent', 0)`)
	t.Setenv("DATABASE_URL", d.url)

	adaptertest.WantOutput(t, Example, "500 <nil>")
	adaptertest.WantOutput(t, ExamplePool_Transact, "paid")
	adaptertest.WantOutput(t, ExampleOpenDB, "600 <nil> 1")
	if rent := d.count("SELECT balance FROM accounts WHERE id = 'rent'"); rent != 30 {
		t.Errorf("the rent account has %d, want 30", rent)
	}
}
