package curfewpgx_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewpgx"
)

func Example() {
	ctx := context.Background()
	pool, err := curfewpgx.New(ctx, os.Getenv("DATABASE_URL"), curfew.Policy{Timeout: 2 * time.Second})
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	var balance int
	err = pool.QueryRow(curfewpgx.Idempotent(ctx), "SELECT balance FROM accounts WHERE id = $1", "savings").Scan(&balance)
	fmt.Println(balance, err)
}

func ExamplePool_Transact() {
	ctx := context.Background()
	pool, err := curfewpgx.New(ctx, os.Getenv("DATABASE_URL"), curfew.Policy{})
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	err = pool.Transact(ctx, pgx.TxOptions{IsoLevel: pgx.Serializable}, func(ctx context.Context, tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "UPDATE accounts SET balance = balance - 30 WHERE id = 'current'"); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, "UPDATE accounts SET balance = balance + 30 WHERE id = 'rent'")
		return err
	})
	switch failure, ok := errors.AsType[*curfew.Error](err); {
	case err == nil:
		fmt.Println("paid")
	case ok && failure.MayHaveRun:
		fmt.Println("look before paying again:", err)
	default:
		fmt.Println("not paid:", err)
	}
}

func ExampleOpenDB() {
	ctx := context.Background()
	pool, err := curfewpgx.New(ctx, os.Getenv("DATABASE_URL"), curfew.Policy{})
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	db := curfewpgx.OpenDB(pool)
	defer db.Close()

	var total int
	err = curfewpgx.TransactSQL(ctx, db, &sql.TxOptions{ReadOnly: true}, func(ctx context.Context, tx *sql.Tx) error {
		return tx.QueryRowContext(ctx, "SELECT sum(balance) FROM accounts").Scan(&total)
	})
	fmt.Println(total, err, pool.Dependency().Stats().Answered)
}
