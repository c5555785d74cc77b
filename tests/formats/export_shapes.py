"""The same sales as many kinds of table. A bar ends a line."""

# Each of these holds the same sales: 2 tea at 5 and a mug at 10 with a fifth off; a tea and 3 jam at 4.
NET = [{"tea": 8, "mug": 8}, {"tea": 5, "jam": 12}]
SAME = {
    "a share": "order,item,qty,price,discount|1,tea,2,5,0.2|1,mug,1,10,0.2|2,tea,1,5,0|2,jam,3,4,0",
    "percent signs": "order,item,qty,price,discount|1,tea,2,5,20%|1,mug,1,10,20%|2,tea,1,5,|2,jam,3,4,-",
    "percent and money": "order,item,qty,price,discount|1,tea,2,5,20%|1,mug,1,10,2.00|2,tea,1,5,|2,jam,3,4,",
    "percent in the header": "order,item,qty,price,Disc. "
    "(%)|1,tea,2,5,20|1,mug,1,10,20|2,tea,1,5,0|2,jam,3,4,0",
    "negative money": "order,item,qty,price,Line discount|1,tea,2,5,-2|1,mug,1,10,-2|2,tea,1,5,0|2,jam,3,4,0",
    "percent, as a total shows": "order,item,qty,price,discount,total|1,tea,2,5,20,8|1,mug,1,10,20,8"
    "|2,tea,1,5,0,5|2,jam,3,4,0,12",
    "for each unit, as a total shows": "order,item,qty,price,discount,total|1,tea,2,5,1,8|1,mug,1,10,2,8"
    "|2,tea,1,5,0,5|2,jam,3,4,0,12",
    "prices after the discount": "order,item,qty,price,discount,total|1,tea,2,4,2,8|1,mug,1,8,2,8"
    "|2,tea,1,5,0,5|2,jam,3,4,0,12",
    "sales after the discount": "order,item,sales,quantity,discount|1,tea,8,2,0.2|1,mug,8,1,0.2"
    "|2,tea,5,1,0|2,jam,12,3,0",
    "sales before the discount": "order,item,sales,quantity,discount|1,tea,10,2,0.2|1,mug,10,1,0.2"
    "|2,tea,5,1,0|2,jam,12,3,0",
    "the order's on each line": "order,item,qty,price,Order "
    "discount|1,tea,2,5,4|1,mug,1,10,4|2,tea,1,5,0|2,jam,3,4,0",
    "the order's, as its total shows": "order,item,qty,price,discount,total|1,tea,2,5,4,16|1,mug,1,10,4,16"
    "|2,tea,1,5,0,17|2,jam,3,4,0,17",
    "the order's share": "order,item,qty,price,Order "
    "discount|1,tea,2,5,20%|1,mug,1,10,|2,tea,1,5,|2,jam,3,4,",
    "the order's beside its lines'": "order,item,qty,price,Item discount,Order discount,Order total"
    "|1,tea,2,5,1,2,16|1,mug,1,10,1,,|2,tea,1,5,0,0,17|2,jam,3,4,0,,",
    "tax on each line": "Invoice ID,Product,Unit price,Quantity,Tax "
    "10%,Total|1,tea,4,2,0.8,8.8|1,mug,8,1,0.8,8.8|2,tea,5,1,0.5,5.5|2,jam,4,3,1.2,13.2",
    "tax without a column": "order,item,price,qty,total|1,tea,4,2,9.6|1,mug,8,1,9.6|2,tea,5,1,6"
    "|2,jam,4,3,14.4",
    "shopify, with free shipping": "Name,Financial Status,Subtotal,Shipping,Taxes,Total,Discount "
    "Code,Discount Amount,Lineitem quantity,Lineitem name,Lineitem price,Lineitem compare at price,Lineitem "
    "sku,Id,Refunded Amount,Receipt Number,Lineitem "
    "discount|#1,paid,16,3,1,20,FIFTH,4,2,Tea,5,6,tea,901,0,,0|#1,,,,,,,,1,Mug,10,,mug,,,,0"
    "|#2,partially_refunded,17,3,1,18,SHIP,3,1,Tea,5,6,tea,902,2,,0|#2,,,,,,,,3,Jam,4,,jam,,,,0"
    "|#3,paid,5,3,1,9,,0,1,Tea,5,6,tea,903,9,,0|#4,voided,5,3,1,9,,0,1,Tea,5,6,tea,904,0,,0",
    "woocommerce": "Order Number,Order Status,Cart Discount Amount,Order Subtotal Amount,Order Shipping "
    "Amount,Order Refund Amount,Order Total Amount,SKU,Item #,Item Name,Quantity (- Refund),Item "
    "Cost,Discount Amount Tax|1,Completed,4,20,3,0,19,tea,1,Tea,2,4,0|1,Completed,4,20,3,0,19,mug,2,Mug,1,8,0"
    "|2,Processing,0,17,3,0,20,tea,1,Tea,1,5,0|2,Processing,0,17,3,0,20,,2,jam,3,4,0"
    "|3,wc-cancelled,0,5,3,0,8,tea,1,Tea,1,5,0|4,Failed,0,5,3,0,8,tea,1,Tea,1,5,0",
    "square": "Date,Time,Time Zone,Category,Item,Qty,Price Point Name,SKU,Gross Sales,Discounts,Net "
    "Sales,Tax,Transaction ID,Event "
    "Type,Location|2026-05-01,09:00:00,Dublin,A,tea,2,Regular,,$10.00,-$2.00,$8.00,$0.80,x1,Payment,Bar"
    "|2026-05-01,09:00:00,Dublin,A,mug,1,Regular,,$10.00,-$2.00,$8.00,$0.80,x1,Payment,Bar"
    "|2026-05-01,10:00:00,Dublin,A,tea,1,Regular,,$5.00,$0.00,$5.00,$0.50,x2,Payment,Bar"
    "|2026-05-01,10:00:00,Dublin,A,jam,3,Regular,,$12.00,$0.00,$12.00,$1.20,x2,Payment,Bar",
    "toast": "Order Id,Order #,Item Selection Id,Item Id,Menu Item,Gross Price,Discnt,Net Price,Qty,Tax,Void?"
    "|91,1,5,7,tea,10,2,8,2,1,false|91,1,6,8,mug,10,2,8,1,1,false|92,1,7,7,tea,5,0,5,1,1,false"
    "|92,1,8,9,jam,12,0,12,3,1,false|92,1,9,8,mug,10,0,10,1,1,true",
    "odoo": "Order Reference,Status,Total,Order Lines/Product,Order Lines/Quantity,Order Lines/Unit Price,"
    "Order Lines/Discount (%),Order Lines/Subtotal|S1,Sales Order,18.4,tea,2,5,20,8|,,,mug,1,10,20,8"
    "|S2,Sales Order,19.55,tea,1,5,0,5|,,,jam,3,4,0,12|S3,Cancelled,17.25,tea,1,5,0,5|,,,mug,1,10,0,10",
    "amazon": "amazon-order-id,merchant-order-id,order-status,product-name,sku,asin,item-status,quantity"
    ",currency,item-price,item-tax,shipping-price,item-promotion-discount,ship-promotion-discount"
    "|1-1,,Shipped,Tea,tea,B1,Shipped,2,USD,10,1,3,2,3|1-1,,Shipped,Mug,mug,B2,Shipped,1,USD,10,1,,2,"
    "|1-2,,Shipped,Tea,tea,B1,Shipped,1,USD,5,1,,,|1-2,,Shipped,Jam,jam,B3,Shipped,3,USD,12,1,,,"
    "|1-2,,Shipped,Mug,mug,B2,Cancelled,0,,,,,,|1-3,,Cancelled,Mug,mug,B2,,0,,,,,,",
    "magento": "item_id,order_id,product_id,sku,name,qty_ordered,qty_canceled,qty_refunded,price,base_price,"
    "discount_percent,discount_amount,tax_amount,row_total,row_total_incl_tax"
    "|1,1,7,tea,Tea,2,0,0,5,5,20,2,1,10,11"
    "|2,1,8,mug,Mug,1,0,0,10,10,20,2,1,10,11|3,2,7,tea,Tea,1,0,0,5,5,0,0,1,5,6"
    "|4,2,9,jam,Jam,3,0,0,4,4,0,0,1,12,13"
    "|5,2,8,mug,Mug,1,0,1,10,10,0,0,1,10,11|6,3,8,mug,Mug,2,2,0,10,10,0,0,1,20,21",
    "etsy": "Sale Date,Item Name,Quantity,Price,Coupon Code,Discount Amount,Shipping Discount,Order "
    "Shipping,Item Total,Currency,Transaction ID,Order "
    "ID,SKU|05/21/26,Tea,2,5,X,4,0,3,10,USD,71,1,tea|05/21/26,Mug,1,10,,,,,10,USD,72,1,mug"
    "|05/22/26,Tea,1,5,,0,0,3,5,USD,73,2,tea|05/22/26,jam,3,4,,,,,12,USD,74,2,",
    "lightspeed": "Sale "
    "ID,Description,Qty,Retail,Subtotal,Discount,Tax,Total|1,tea,2,$5.00,$10.00,$2.00,$0.80,$8.80"
    "|1,mug,1,$10.00,$10.00,$2.00,$0.80,$8.80|2,tea,1,$5.00,$5.00,$0.00,$0.50,$5.50"
    "|2,jam,3,$4.00,$12.00,$0.00,$1.20,$13.20",
    "a database": "SALESORDERID,SALESORDERDETAILID,ORDERQTY,PRODUCTID,UNITPRICE,UNITPRICEDISCOUNT,LINETOTAL"
    "|1,1,2,tea,5,0.2,8|1,2,1,mug,10,0.2,8|2,3,1,tea,5,0,5|2,4,3,jam,4,0,12",
    "a refund in a row of its own": "order,item,qty,price,status|1,tea,2,4,paid|1,mug,2,8,paid|2,tea,1,5,paid"
    "|2,jam,3,4,paid|1,mug,-1,8,refunded",
    "a return on a later day": "order,date,item,net quantity,net sales|1,2026-05-01,tea,2,8"
    "|1,2026-05-01,mug,2,16|2,2026-05-01,tea,1,5|2,2026-05-01,jam,3,12|1,2026-05-09,mug,-1,-8",
    "the customer's cost": "order,item,qty,price,cost|1,tea,2,4,8|1,mug,1,8,8|2,tea,1,5,5|2,jam,3,4,12",
    "units and a footer": "order,item,qty,price|,,pcs,EUR|1,tea,2,4|1,mug,1,8|2,tea,1,5"
    "|2,jam,3,4|Total,,7,"
    "|Printed on 2 May",
    "a voided line among blanks": "order,item,qty,price,status|1,jam,1,4,Voided|1,tea,2,4,|1,mug,1,8,"
    "|2,tea,1,5,|2,jam,3,4,",
    "a day of cancelling": "order,item,qty,price,Cancelled at|1,tea,2,4,|1,mug,1,8,|2,tea,1,5,|2,jam,3,4,"
    "|3,tea,1,5,2026-05-01|3,jam,1,4,",
}


# These stop, with this message.
UNCLEAR = {
    "the same discount on each line": (
        "order,item,qty,price,discount|1,tea,2,5,4|1,mug,1,10,4|2,tea,1,6,3.4|2,jam,3,4.8,3.4",
        "line 2: discount is .4. on every line",
    ),
    "a discount over its line": (
        "order,item,qty,price,discount|1,tea,2,5,20|1,mug,1,16,50|2,tea,1,5,0|2,jam,3,4,0",
        "line 2: .* more than the line is worth",
    ),
    "a discount that a gross total cannot explain": (
        "order,item,qty,price,discount,subtotal|1,tea,2,5,20,10|1,mug,1,16,50,16|2,tea,1,5,0,5|2,jam,3,4,0,12",
        "line 2: .* more than the line is worth",
    ),
    "a discount without a column": (
        "order,item,qty,price,Order total|1,tea,2,5,16|1,mug,1,10,16|2,tea,1,5,17|2,jam,3,4,17",
        'line 2: the lines of the order "1" come to 20.00, but its Order total is 16.00',
    ),
    "a total that is lower": (
        "order,item,qty,price,total|1,tea,2,5,8|1,mug,1,10,8|2,tea,1,5,5|2,jam,3,4,12",
        'line 2: qty is "2", price is "5", but total is "8"',
    ),
    "a quantity by another name": (
        "order,item,stk,price|1,tea,2,4|1,mug,1,8|2,tea,1,5|2,jam,3,4",
        '"stk" looks like one',
    ),
    "no sign of what a net price is": (
        "order,item,qty,Net Price|1,tea,1,8|1,mug,1,8|2,tea,1,5|2,jam,3,12",
        'line 5: qty is "3", Net Price is "12"',
    ),
    "currency signs": (
        "order,item,qty,price|1,tea,2,4 €|1,mug,1,8 €|2,tea,1,5 €|2,jam,3,4 €|3,tea,1,$6",
        "line 6: .* two currencies",
    ),
    "a blank cost": (
        "order,item,qty,price,cost|1,tea,2,4,1|1,mug,1,8,|2,tea,1,5,1|2,jam,3,4,2",
        "line 3: cost is blank",
    ),
    "receipts that start again": (
        "receipt,time,item,utility|1,2026-05-01 09:00,tea,8|1,2026-05-01 09:01,mug,8"
        "|1,2026-05-02 09:00,tea,5|1,2026-05-02 09:02,jam,12",
        'line 5: the order "1" has time',
    ),
    "receipts of two outlets": (
        "receipt,Store,item,utility|1,north,tea,8|1,north,mug,8|1,south,tea,5|1,south,jam,12",
        'line 4: the order "1" has Store "south"',
    ),
    "no header": ("1,tea,2,4.00|1,mug,1,8.00|2,tea,1,5.00|2,jam,3,4.00", "have no header"),
}
