package auth

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"time"

	"github.com/hotseat/hotseat/auth/internal/quota"
)

// A Tally counts requests and their tokens.
type Tally struct {
	Requests        int64 `json:"requests"` // including the cancelled ones
	Cancelled       int64 `json:"cancelled"`
	PromptTokens    int64 `json:"prompt_tokens"` // including the cached ones
	CachedTokens    int64 `json:"cached_tokens"`
	GeneratedTokens int64 `json:"generated_tokens"`
}

func (t *Tally) add(more Tally) {
	t.Requests += more.Requests
	t.Cancelled += more.Cancelled
	t.PromptTokens += more.PromptTokens
	t.CachedTokens += more.CachedTokens
	t.GeneratedTokens += more.GeneratedTokens
}

// Usage is a row of the ledger: what one key used of one model on one day.
type Usage struct {
	Day     string `json:"day"` // in UTC, as 2006-01-02
	Tenant  string `json:"tenant"`
	Key     string `json:"key"`
	KeyName string `json:"key_name"`
	Model   string `json:"model"`
	Tally
}

// A Filter picks rows of the ledger. An empty field picks all.
type Filter struct {
	From, To           string // days, both included
	Tenant, Key, Model string
}

func (f Filter) check() error {
	return cmp.Or(checkDay("from", f.From), checkDay("to", f.To),
		checkFilter("tenant", f.Tenant), checkFilter("key", f.Key), checkFilter("model", f.Model))
}

func checkDay(field, day string) error {
	if _, err := time.Parse(time.DateOnly, day); day != "" && err != nil {
		return &InvalidError{field, fmt.Sprintf("is %.40q: give a day such as 2026-03-01", day)}
	}
	return nil
}

func checkFilter(field, name string) error {
	if name == "" {
		return nil
	}
	return checkName(field, name)
}

// Usage reads the ledger, by day, tenant, key and model. It has all of this server's usage, and that of others up to a
// second ago.
func (a *Authority) Usage(ctx context.Context, f Filter) ([]Usage, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	for _, account := range a.allAccounts() {
		if f.Tenant != "" && f.Tenant != account.tenant {
			continue
		}
		if err := account.report(); err != nil {
			return nil, err
		}
	}
	return list(ctx, a.store, scanUsage, `
		SELECT day, u.tenant, key_id, COALESCE(k.name, ''), model, requests, cancelled, prompt_tokens, cached_tokens, generated_tokens
		FROM hotseat_usage u LEFT JOIN hotseat_keys k ON k.id = key_id
		WHERE day BETWEEN $1 AND $2 AND $3 IN ('', u.tenant) AND $4 IN ('', key_id) AND $5 IN ('', model)
		ORDER BY day, u.tenant, key_id, model`, f.From, cmp.Or(f.To, "9999-12-31"), f.Tenant, f.Key, f.Model)
}

func scanUsage(rows *sql.Rows) (u Usage, err error) {
	err = rows.Scan(&u.Day, &u.Tenant, &u.Key, &u.KeyName, &u.Model, &u.Requests, &u.Cancelled, &u.PromptTokens, &u.CachedTokens, &u.GeneratedTokens)
	return u, err
}

// settle adds usage to a tenant's ledger and enters a report in its book, in one transaction.
func (s *store) settle(ctx context.Context, tenant string, usage map[entry]*Tally, r quota.Report) (grants []quota.Grant, err error) {
	db, err := s.connect(ctx, true)
	if err != nil {
		return nil, err
	}
	if err := transact(ctx, db.usage, func(tx *sql.Tx) error {
		book, err := lockBook(ctx, tx, tenant)
		if err != nil {
			return err
		}
		if book.At.After(r.Now) {
			r.Now = book.At // so that at midnight the ledger and the book agree on the day
		}
		for e, t := range usage {
			if err := addUsage(ctx, tx, Usage{Day: r.Now.UTC().Format(time.DateOnly), Tenant: tenant, Key: e.key, Model: e.model, Tally: *t}); err != nil {
				return err
			}
		}
		if grants, err = book.Settle(r, func(key string, since time.Time) (tokens int64, err error) {
			err = tx.QueryRowContext(ctx, `
				SELECT CAST(COALESCE(SUM(prompt_tokens + generated_tokens), 0) AS BIGINT) FROM hotseat_usage
				WHERE tenant = $1 AND day >= $2 AND $3 IN ('', key_id)`, tenant, since.Format(time.DateOnly), key).Scan(&tokens)
			return tokens, err
		}); err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, `UPDATE hotseat_books SET book = $1 WHERE tenant = $2`, encode(book), tenant)
		return err
	}); err != nil {
		return nil, s.failed(err)
	}
	return grants, nil
}

// lockBook reads a tenant's book, which no other server can then touch until the transaction ends.
func lockBook(ctx context.Context, tx *sql.Tx, tenant string) (book quota.Book, err error) {
	var stored []byte
	if err := tx.QueryRowContext(ctx, `
		INSERT INTO hotseat_books AS b (tenant, book) VALUES ($1, '{}')
		ON CONFLICT (tenant) DO UPDATE SET book = b.book RETURNING book`, tenant).Scan(&stored); err != nil {
		return book, err
	}
	err = json.Unmarshal(stored, &book)
	return book, err
}

func addUsage(ctx context.Context, tx *sql.Tx, u Usage) error {
	_, err := tx.ExecContext(ctx, `
		INSERT INTO hotseat_usage AS u (tenant, day, key_id, model, requests, cancelled, prompt_tokens, cached_tokens, generated_tokens)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)
		ON CONFLICT (tenant, day, key_id, model) DO UPDATE SET
			requests = u.requests + $5, cancelled = u.cancelled + $6, prompt_tokens = u.prompt_tokens + $7,
			cached_tokens = u.cached_tokens + $8, generated_tokens = u.generated_tokens + $9`,
		u.Tenant, u.Day, u.Key, u.Model, u.Requests, u.Cancelled, u.PromptTokens, u.CachedTokens, u.GeneratedTokens)
	return err
}
