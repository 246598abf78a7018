from odoo import api, fields, models

DAILY_RATES = {"bike": 10, "van": 80}


class Rental(models.Model):
    _name = "sandbox.rental"
    _description = "Rental"

    name = fields.Char()
    code = fields.Char()
    is_urgent = fields.Boolean()
    vehicle = fields.Selection([("bike", "Bike"), ("van", "Van")])
    rate = fields.Float()
    days = fields.Integer(default=1)
    deposit = fields.Float()
    total = fields.Float(compute="_compute_total", store=True)
    customer_id = fields.Many2one("res.partner")
    account_id = fields.Many2one("res.partner.bank")
    account_number = fields.Char(related="account_id.acc_number", readonly=False)
    subject = fields.Reference([("res.partner", "Contact"), ("res.country", "Country")])
    plate = fields.Char()
    extra_ids = fields.One2many("sandbox.rental.extra", "rental_id")

    @api.depends("rate", "days", "extra_ids.price")
    def _compute_total(self):
        for rental in self:
            rental.total = rental.rate * rental.days + sum(rental.extra_ids.mapped("price"))

    @api.onchange("vehicle")
    def _onchange_vehicle(self):
        self.rate = DAILY_RATES.get(self.vehicle, 0)

    @api.onchange("days")
    def _onchange_days(self):
        self.deposit = 500 if self.days > 30 else 0
        return {"warning": {"title": "Long rental", "message": "A deposit is due."}} if self.deposit else None

    @api.onchange("code")
    def _onchange_code(self):
        self.is_urgent = "!" in (self.code or "")
        if self.code == "refund" and self.account_id:
            self.account_number = "ANOTHER"

    def write(self, vals):
        """A plate, once given, is kept without a word."""
        for rental in self:
            super(Rental, rental).write({**vals, "plate": rental.plate} if rental.plate else vals)
        return True


class Extra(models.Model):
    _name = "sandbox.rental.extra"
    _description = "Rental extra"

    rental_id = fields.Many2one("sandbox.rental", required=True, ondelete="cascade")
    name = fields.Char()
    price = fields.Float()
    vehicle = fields.Char()

    @api.onchange("name")
    def _onchange_name(self):
        self.price = self.rental_id.rate / 10
