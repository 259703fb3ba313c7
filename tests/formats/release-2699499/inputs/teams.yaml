billing: Money, in € or £
support: What is broken
sales: New tenants
