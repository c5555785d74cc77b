-- A shop's table, with a few orders to begin with.
CREATE TABLE order_lines (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    order_id bigint NOT NULL,
    item text NOT NULL,
    quantity integer NOT NULL DEFAULT 1,
    price numeric(10, 2) NOT NULL,
    sold_at timestamptz NOT NULL DEFAULT now()
);

INSERT INTO order_lines (order_id, item, quantity, price) VALUES
    (1, 'tea', 2, 3.50), (1, 'milk', 1, 1.20),
    (2, 'tea', 1, 3.50), (2, 'milk', 2, 1.20), (2, 'bread', 1, 2.25),
    (3, 'bread', 1, 2.25), (3, 'honey', 1, 5.10),
    (4, 'bread', 2, 2.25), (4, 'honey', 1, 5.10);
