[water, card, name, refund, city, order, message, picture, account, review, shipping, spam]
