package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/queue"
)

// Product is what the shop sells. Its key is its name, and its price is in cents.
type Product struct{ Price, Stock int64 }

// Customer has a generated key, so that an address can change.
type Customer struct{ Name, Email string }

// Cart is how many of each product a customer has chosen. Its key is the customer's.
type Cart map[string]int64

// Mail is a message that waits in the outbox.
type Mail struct{ To, Text string }

type shop struct {
	db        *persist.DB
	products  *persist.Table[Product]
	customers *persist.Table[Customer]
	carts     *persist.Table[Cart]
	outbox    *queue.Queue
	sales     *journalfs.Journal
}

func openShop(ctx context.Context, db *persist.DB) (*shop, error) {
	s := &shop{db: db}
	var errs [5]error
	s.products, errs[0] = persist.NewTable(db, &persist.TableOptions[Product]{Class: "products"})
	s.carts, errs[1] = persist.NewTable(db, &persist.TableOptions[Cart]{Class: "carts"})
	s.customers, errs[2] = persist.NewTable(db, &persist.TableOptions[Customer]{
		Class: "customers",
		Indexes: map[string]persist.Index[Customer]{
			"email": {Unique: true, Fields: func(c Customer) []any { return []any{strings.ToLower(c.Email)} }},
		},
	})
	s.outbox, errs[3] = queue.Open(ctx, db, "outbox", nil)
	s.sales, errs[4] = journalfs.Open(db, &journalfs.Options{Clock: db.Now})
	return s, errors.Join(errs[:]...)
}

// deliver adds to a product's stock, and sets its price.
func (s *shop) deliver(ctx context.Context, product string, count, price int64) error {
	_, err := s.products.Update(ctx, product, func(p Product, _ bool) (Product, error) {
		return Product{Price: price, Stock: p.Stock + count}, nil
	})
	return err
}

// add puts products in a customer's cart, which then lasts for another half hour.
func (s *shop) add(ctx context.Context, email, product string, count int64) error {
	customer, err := s.customers.LookupBy(ctx, "email", strings.ToLower(email))
	if err != nil {
		return err
	}
	if _, err := s.products.Get(ctx, product); err != nil {
		return err
	}
	_, err = s.carts.Update(ctx, customer.Key, func(cart Cart, _ bool) (Cart, error) {
		if cart == nil {
			cart = Cart{}
		}
		cart[product] += count
		return cart, nil
	}, persist.TTL(30*time.Minute))
	return err
}

// checkout sells what is in a cart. The stock, the cart, the sale and the receipt change together or not at all.
func (s *shop) checkout(ctx context.Context, email string) (total int64, err error) {
	err = s.db.Transact(ctx, func(tx *persist.Tx) error {
		customer, err := s.customers.In(tx).LookupBy(ctx, "email", strings.ToLower(email))
		if err != nil {
			return err
		}
		cart, err := s.carts.In(tx).Get(ctx, customer.Key)
		if err != nil {
			return err
		}
		total = 0
		for product, count := range cart.Value {
			if _, err := s.products.In(tx).Update(ctx, product, func(p Product, _ bool) (Product, error) {
				if p.Stock < count {
					return p, fmt.Errorf("only %d of %s in stock", p.Stock, product)
				}
				p.Stock, total = p.Stock-count, total+count*p.Price
				return p, nil
			}); err != nil {
				return err
			}
		}
		sale := journalfs.Activity{Key: customer.Key + "@" + cart.Time.Format(time.RFC3339Nano), Member: "customer:" + customer.Key, Verb: "sale", Quantity: total}
		_, recordErr := s.sales.In(tx).Record(ctx, sale)
		_, mailErr := s.outbox.In(tx).Put(ctx, Mail{customer.Value.Email, fmt.Sprintf("Thank you, %s. You paid %d cents.", customer.Value.Name, total)})
		_, cartErr := s.carts.In(tx).Delete(ctx, customer.Key)
		return errors.Join(recordErr, mailErr, cartErr)
	})
	return total, err
}

// send works through the outbox until ctx ends. A mail that fails is tried again, for days.
func (s *shop) send(ctx context.Context, post func(Mail) error) error {
	return s.outbox.Run(ctx, 2, func(_ context.Context, job *queue.Job) error {
		var mail Mail
		if err := job.Decode(&mail); err != nil {
			return err
		}
		return post(mail)
	})
}
